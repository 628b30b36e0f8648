"""tools/keras_exchange.py, against Keras and the programs in the folder $WICK_PROGRAMS, by default build/bin."""

import json
import os
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

pytest.importorskip("keras", reason="the exchange needs Keras 3 and JAX: pip install keras jax safetensors")

import keras
import numpy as np
from keras import layers, losses, optimizers
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from keras_exchange import Spec, UnsupportedError, from_keras, load_wick, main, save_wick, scaling_text, to_keras
from write_cases import inputs_for, predictions, random_inputs, randomize, training_answers

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = Path(os.environ.get("WICK_PROGRAMS", ROOT / "build/bin"))
CASES = ROOT / "tests/conformance"
Maker = Callable[[], keras.Model]


def run(program: str, *arguments: object) -> str:
    command = [str(PROGRAMS / program), *map(str, arguments), "--device", "cpu"]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def error(got: NDArray[Any], want: NDArray[Any]) -> float:
    assert got.shape == want.shape
    return float(np.linalg.norm(got - want) / (np.linalg.norm(want) + 1e-6))


def metadata(path: Path) -> dict[str, str]:
    with safe_open(path, "numpy") as file:
        return dict(file.metadata())


def wick_errors(model: keras.Model, folder: Path, predict_only: bool = False) -> list[float]:
    """How far each of wick's outputs is from Keras's."""
    save_wick(model, folder / "model", predict_only)
    description = json.loads(metadata(folder / "model")["wick"])
    data = random_inputs(description, np.random.default_rng(1), rows=2)
    save_file(data, folder / "data")
    run("wick", "predict", folder / "model", folder / "data", "-o", folder / "out")
    got, want = load_file(folder / "out"), predictions(model, description, data)
    assert all(np.ptp(value, axis=0).max() > 1e-3 for value in want.values()), "the outputs ignore the inputs"
    return [error(got[name], want[name]) for name in want]


def chain(shape: tuple[int, ...], *steps: keras.Layer, dtype: str = "float32") -> keras.Model:
    return keras.Sequential([keras.Input(shape, dtype=dtype), *steps])


def graph(shape: tuple[int, ...], compute: Callable[[Any], Any]) -> keras.Model:
    x = keras.Input(shape)
    return keras.Model(x, compute(x))


def compiled(model: keras.Model | None = None, **settings: object) -> keras.Model:
    model = model or chain((4,), layers.Dense(3))
    model.compile(**({"loss": "mse"} | settings))
    return model


def mobile() -> keras.Model:
    return chain(
        (9, 8, 3),
        layers.ZeroPadding2D(((0, 1), (2, 0))),
        layers.DepthwiseConv2D(3, strides=2, depth_multiplier=2),
        layers.BatchNormalization(axis=3, scale=False),
        layers.LeakyReLU(0.2),
        layers.SeparableConv2D(5, (2, 3), padding="same", depth_multiplier=2, activation="swish"),
        layers.UpSampling2D(),
        layers.Conv2DTranspose(4, 2, use_bias=False, kernel_initializer="he_normal"),
        layers.ReLU(),
        layers.AveragePooling2D(3),
        layers.Dropout(0.3, seed=1),
        layers.Identity(),
        layers.Softmax(),
    )


def text() -> keras.Model:
    """Its input of ids is float32, as Keras's default is. Some versions drop its mask after the first LSTM."""
    reader = chain((6, 3), layers.Bidirectional(layers.LSTM(2, return_sequences=True)), layers.LayerNormalization())
    return chain((6,), layers.Embedding(3, 3, mask_zero=True), reader, layers.LSTM(3, unroll=True))


def masked_across_models() -> keras.Model:
    inner = chain((6,), layers.Embedding(3, 3, mask_zero=True), layers.Dense(3))
    return chain((6,), inner, chain((6, 3), layers.Dense(2)), chain((6, 2), layers.LSTM(3)))


def siamese() -> keras.Model:
    tower = chain((7, 2), layers.Conv1D(3, 2, padding="causal", name="same"), layers.Flatten())
    pair = {"right": keras.Input((7, 2), name="right"), "left": keras.Input((7, 2), name="left")}
    product = layers.Multiply()([tower(pair["left"]), layers.ReLU()(tower(pair["right"]))])
    return keras.Model(pair, {"b": layers.Dense(2, name="same")(product), "a": product})


def clashing_names() -> keras.Model:
    twice, once = layers.Dense(3, name="a"), layers.Dense(3, name="a.2")
    return graph((3,), lambda x: once(twice(twice(x))))


def nested_outputs() -> keras.Model:
    fork = graph((4,), lambda x: [layers.Dense(2)(x), layers.Dense(3)(x)])
    return graph((4,), lambda x: layers.Concatenate(axis=1)(fork(x)[::-1]))


def transfer() -> keras.Model:
    base = chain((4,), layers.Dense(3), layers.BatchNormalization())
    base.trainable = False
    return graph((4,), lambda x: layers.Dense(2, kernel_constraint="non_neg")(base(x, training=False)))


def middle() -> keras.Model:
    whole = chain((4,), layers.Dense(3), layers.Dense(5), layers.Dense(2))
    return keras.Model(whole.layers[0].output, whole.layers[1].output)


@pytest.mark.parametrize(
    "make", [mobile, text, masked_across_models, siamese, clashing_names, nested_outputs, transfer, middle]
)
def test_there_and_back(make: Maker, tmp_path: Path) -> None:
    model = make()
    randomize(model, np.random.default_rng(0))
    assert max(wick_errors(model, tmp_path)) < 1e-5

    assert main(["to-keras", str(tmp_path / "model"), str(tmp_path / "back.keras")]) == 0
    assert main(["to-wick", str(tmp_path / "back.keras"), str(tmp_path / "again")]) == 0
    back = load_wick(tmp_path / "again")
    description, data = json.loads(metadata(tmp_path / "model")["wick"]), load_file(tmp_path / "data")
    for name, got in predictions(back, description, data).items():
        assert error(got, load_file(tmp_path / "out")[name]) < 1e-5
    assert back.count_params() == model.count_params()
    assert sum(w.numpy().size for w in back.trainable_weights) == sum(w.numpy().size for w in model.trainable_weights)


@pytest.mark.parametrize("name", ["InceptionV3", "ResNet50"])
def test_application(name: str, tmp_path: Path) -> None:
    """With the statistics of real activations in its batch norms, as after training, no layer fades or blows up."""
    whole = getattr(keras.applications, name)(weights=None, classifier_activation=None)
    draw = np.random.default_rng(0)
    randomize(whole, draw)
    for layer in whole.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0.0
            layer.beta.assign(layer.beta + 1)  # Few units are off, or the depth would magnify every rounding.
    whole(draw.normal(size=(2, *whole.input_shape[1:])), training=True)
    features, logits = whole.layers[-2].input, whole.output
    errors = wick_errors(keras.Model(whole.input, [features, logits, layers.Softmax()(logits)]), tmp_path)
    print(f"{name}: features {errors[0]:.1e}, logits {errors[1]:.1e}, probabilities {errors[2]:.1e}")
    assert max(errors) < 1e-4


def test_training_goes_on_alike(tmp_path: Path) -> None:
    model = siamese()
    randomize(model, np.random.default_rng(0))
    optimizer = optimizers.AdamW(0.02, weight_decay=0.1, beta_1=0.8, global_clipnorm=0.5)
    model.compile(optimizer, {"b": losses.MeanAbsoluteError(), "a": "mean_squared_error"}, {"a": 3.0, "b": 0.5})
    model.save(tmp_path / "model.keras")
    assert main(["to-wick", str(tmp_path / "model.keras"), str(tmp_path / "model")]) == 0

    description = json.loads(metadata(tmp_path / "model")["wick"])
    data = random_inputs(description, np.random.default_rng(1))
    y = {key: np.ones((3, *port.shape[1:]), np.float32) for key, port in model.output.items()}
    save_file(data | {f"y/{description['outputs'][0]['name']}": y["a"], "y/same": y["b"]}, tmp_path / "data")
    run("wick", "fit", tmp_path / "model", tmp_path / "data", "-o", tmp_path / "trained", "--epochs", 3)
    model.fit(inputs_for(model, description, data), y, epochs=3, verbose=0)

    back = load_wick(tmp_path / "trained")
    assert from_keras(back)[0]["optimizer"] == description["optimizer"]
    assert from_keras(back)[0]["outputs"] == description["outputs"]
    for name, want in from_keras(model)[1].items():
        assert error(from_keras(back)[1][name], want) < 1e-4


class Doubled(layers.Dense):
    pass


class Subclassed(keras.Model):
    def call(self, x: keras.KerasTensor) -> keras.KerasTensor:
        return x


def partly_frozen() -> keras.Model:
    model = chain((4,), layers.Dense(3))
    model.layers[0].bias.trainable = False
    return model


def undecayed_biases() -> keras.Model:
    optimizer = optimizers.AdamW()
    optimizer.exclude_from_weight_decay(var_names=["bias"])
    return compiled(optimizer=optimizer)


IMAGE, STEPS = (6, 6, 2), (5, 3)
NEVER: dict[str, Maker] = {
    "GRU": lambda: chain(STEPS, layers.GRU(2)),
    "Doubled": lambda: chain(STEPS, Doubled(2)),
    "Subclassed": Subclassed,
    "with an Input": lambda: keras.Sequential([layers.Dense(2)]),
    "operation": lambda: graph(STEPS, lambda x: x + x),
    "activation='elu'": lambda: chain(STEPS, layers.Dense(2, activation="elu")),
    "activation='LeakyReLU'": lambda: chain(STEPS, layers.Dense(2, activation=layers.LeakyReLU(0.1))),
    "negative_slope=0.3": lambda: chain(STEPS, layers.LeakyReLU()),
    "max_value=6": lambda: chain(STEPS, layers.ReLU(6)),
    "lora_rank": lambda: chain(STEPS, layers.Dense(2, lora_rank=1)),
    "mixed_float16": lambda: chain(STEPS, layers.Dense(2, dtype="mixed_float16")),
    "dtype=uint8": lambda: chain(STEPS, layers.Flatten(), dtype="uint8"),
    "channels_first": lambda: chain(IMAGE, layers.Conv2D(2, 1, data_format="channels_first")),
    "output_padding": lambda: chain(IMAGE, layers.Conv2DTranspose(2, 3, 2, output_padding=1)),
    "bilinear": lambda: chain(IMAGE, layers.UpSampling2D(interpolation="bilinear")),
    "keepdims": lambda: chain(IMAGE, layers.GlobalAveragePooling2D(keepdims=True)),
    "axis=1": lambda: chain(IMAGE, layers.BatchNormalization(axis=1)),
    r"axis=\[1, 2\]": lambda: chain(STEPS, layers.LayerNormalization(axis=[1, 2])),
    "go_backwards": lambda: chain(STEPS, layers.LSTM(2, go_backwards=True)),
    "use_bias": lambda: chain(STEPS, layers.LSTM(2, use_bias=False)),
    "recurrent_activation": lambda: chain(STEPS, layers.Bidirectional(layers.LSTM(2, recurrent_activation="tanh"))),
    "merge_mode": lambda: chain(STEPS, layers.Bidirectional(layers.LSTM(2), merge_mode="sum")),
    "return_state": lambda: graph(STEPS, lambda x: layers.LSTM(2, return_state=True)(x)[1]),
    "initial_state": lambda: graph(STEPS, lambda x: layers.LSTM(3)(x, initial_state=[x[:, 0], x[:, 0]])),
    "argument mask": lambda: graph(STEPS, lambda x: layers.LSTM(3)(x, mask=x[:, :, 0] > 0)),
    "gets a mask": lambda: chain((3,), layers.Embedding(4, 3, mask_zero=True), layers.Dense(3), layers.Softmax()),
    "feeds an embedding": lambda: chain((3,), layers.ReLU(), layers.Embedding(4, 3)),
    "broadcasts": lambda: graph(STEPS, lambda x: layers.Add()([x, layers.Dense(1)(x)])),
    "training=True": lambda: graph(STEPS, lambda x: chain(STEPS, layers.Dropout(0.5))(x, training=True)),
    "twice": lambda: graph(STEPS, lambda x: [layers.ReLU()(x)] * 2),
}
IN_TRAINING: dict[str, Maker] = {
    "kernel_regularizer": lambda: chain(STEPS, layers.Dense(2, kernel_regularizer="l2")),
    "activity_regularizer": lambda: chain(STEPS, layers.Dense(2, activity_regularizer="l1")),
    "kernel_constraint='MaxNorm'": lambda: chain(STEPS, layers.Dense(2, kernel_constraint="max_norm")),
    "recurrent_dropout": lambda: chain(STEPS, layers.LSTM(2, recurrent_dropout=0.1)),
    "noise_shape": lambda: chain(STEPS, layers.Dropout(0.1, noise_shape=(None, 1, 3))),
    "training=False": lambda: graph(STEPS, lambda x: chain(STEPS, layers.BatchNormalization())(x, training=False)),
    "partly frozen": partly_frozen,
    "huber": lambda: compiled(loss="huber"),
    "from_logits": lambda: compiled(loss=losses.SparseCategoricalCrossentropy(from_logits=True)),
    "label_smoothing": lambda: compiled(loss=losses.CategoricalCrossentropy(label_smoothing=0.1)),
    "reduction": lambda: compiled(loss=losses.MeanSquaredError(reduction="sum")),
    "Adagrad": lambda: compiled(optimizer="adagrad"),
    "nesterov": lambda: compiled(optimizer=optimizers.SGD(momentum=0.9, nesterov=True)),
    "momentum": lambda: compiled(optimizer=optimizers.RMSprop(momentum=0.9)),
    " clipnorm": lambda: compiled(optimizer=optimizers.Adam(clipnorm=1)),
    "CosineDecay": lambda: compiled(optimizer=optimizers.Adam(optimizers.schedules.CosineDecay(0.1, 10))),
    "exclude_from_weight_decay": undecayed_biases,
}


@pytest.mark.parametrize("cause", NEVER)
def test_refused(cause: str) -> None:
    model = NEVER[cause]()
    for predict_only in False, True:
        with pytest.raises(UnsupportedError, match=cause):
            from_keras(model, predict_only)


@pytest.mark.parametrize("cause", IN_TRAINING)
def test_refused_unless_only_predicting(cause: str, tmp_path: Path) -> None:
    model = IN_TRAINING[cause]()
    with pytest.raises(UnsupportedError, match=f"{cause}.*--predict-only"):
        from_keras(model)
    assert max(wick_errors(model, tmp_path, predict_only=True)) < 1e-5


@pytest.mark.parametrize(
    ("cause", "layer", "loss"),
    [
        ("parameter", {"type": "parameter", "shape": [2]}, "mse"),
        ("function", {"type": "function", "function": "square"}, "mse"),
        ("mean", {"type": "flatten"}, "mean"),
        ("colour", {"type": "flatten", "colour": "red"}, "mse"),
        ("another activation", {"type": "dense", "units": 2, "activation": "relu", "weights_of": "a"}, "mse"),
    ],
)
def test_refused_going_back(cause: str, layer: Spec, loss: str) -> None:
    start = [{"name": "x", "type": "input", "shape": [2]}, {"name": "a", "type": "dense", "units": 2}]
    with pytest.raises(UnsupportedError, match=cause):
        to_keras({"wick": 1, "layers": [*start, {"name": "y"} | layer], "outputs": [{"name": "y", "loss": loss}]})


@pytest.mark.parametrize(
    "case",
    [
        "core/mask_sequence_loss",
        "wide/frozen_image",
        "wide/unet",
        "extra/batch_norm_no_center",
        "extra/conv1d_groups",
        "extra/gaussian_noise",
        "extra/non_negative_image",
        "extra/shared_text",
        "extra/zero_pad_pools",
    ],
)
def test_case_passes_after_a_visit_to_keras(case: str, tmp_path: Path) -> None:
    save_wick(load_wick(CASES / case / "model.safetensors"), tmp_path / "model.safetensors")
    (tmp_path / "expect.safetensors").symlink_to(CASES / case / "expect.safetensors")
    assert run("wick", "check", tmp_path).startswith("ok")


def test_slash_in_a_name() -> None:
    model = chain((3,), layers.Dense(3))
    model.layers[0].name = "block/dense"
    assert set(from_keras(model)[1]) == {"block_dense/kernel", "block_dense/bias"}


def test_keras_file_keeps_the_mask_or_is_refused(tmp_path: Path, capsys: pytest.CaptureFixture[str]) -> None:
    case = CASES / "core/mask_left_padded"
    description, want = json.loads(metadata(case / "model.safetensors")["wick"]), load_file(case / "expect.safetensors")
    if main(["to-keras", str(case / "model.safetensors"), str(tmp_path / "model.keras")]) == 0:
        model = keras.saving.load_model(tmp_path / "model.keras")
    else:
        assert 'drop the mask after "lstm_2"' in capsys.readouterr().err
        model = load_wick(case / "model.safetensors")
    assert error(predictions(model, description, want)["predict/y"], want["predict/y"]) < 1e-4


@pytest.mark.parametrize("case", ["wide/batch_norm_masked", "wide/clip_norm_weight_decay_rmsprop"])
def test_case_writer_agrees_with_tensorflow(case: str) -> None:
    description = json.loads(metadata(CASES / case / "model.safetensors")["wick"])
    model, variables = to_keras(description)
    for name, value in load_file(CASES / case / "model.safetensors").items():
        variables[name].assign(value)
    want = load_file(CASES / case / "expect.safetensors")
    for name, got in training_answers(model, description, variables, want).items():
        assert error(got, want[name]) < 1e-4, name


@pytest.mark.parametrize("family", ["InceptionV3", "ResNet50", "DenseNet121"])
def test_scaling_is_that_of_keras(family: str) -> None:
    module = {"InceptionV3": "inception_v3", "ResNet50": "resnet50", "DenseNet121": "densenet"}[family]
    pixels = np.random.default_rng(0).integers(256, size=(4, 4, 3)).astype(float)
    scaling = {key: np.array(value) for key, value in json.loads(scaling_text(family)).items()}
    got = scaling["black"] + (scaling["white"] - scaling["black"]) * pixels[..., scaling["channels"]] / 255
    assert error(got, getattr(keras.applications, module).preprocess_input(pixels)) < 1e-6


def test_command_carries_names_and_scaling(tmp_path: Path, capsys: pytest.CaptureFixture[str]) -> None:
    chain(IMAGE, layers.Flatten(), layers.Dense(2)).save(tmp_path / "model.keras")
    names, out = tmp_path / "names", tmp_path / "out"
    command = ["to-wick", str(tmp_path / "model.keras"), str(out), "--classes", str(names), "--scaling=-1:1"]
    names.write_text("cat\n")
    assert main(command) == 1
    assert "2 classes" in capsys.readouterr().err
    assert not out.exists()

    names.write_bytes("chat\r\nélan\r\n".encode())
    assert main(command) == 0
    assert metadata(out)["user/classes"] == "chat\nélan\n"
    assert json.loads(metadata(out)["user/scaling"]) == {"channels": [0, 1, 2], "black": [-1] * 3, "white": [1] * 3}
