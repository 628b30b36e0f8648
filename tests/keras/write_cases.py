"""Writes conformance cases for `wick check`, with answers that Keras computes on JAX.

KERAS_BACKEND=jax PYTHONPATH=tools python tests/keras/write_cases.py tests/keras/cases.json tests/conformance/extra
"""

import argparse
import json
import math
from pathlib import Path
from typing import Any

import jax
import keras
import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import save_file

from keras_exchange import Spec, Tensors, to_keras, write_wick

ROWS, FREE_LENGTH, STEPS = 3, 6, 3


def random_weight(name: str, shape: tuple[int, ...], draw: np.random.Generator) -> NDArray[Any]:
    """Values that keep activations near unit size, and leave no weight at its usual 0 or 1."""
    if name.endswith(("gamma", "moving_variance")):
        return draw.uniform(0.5, 1.5, shape)
    return draw.normal(0, math.prod(shape[:-1]) ** -0.5 if name.endswith("kernel") else 0.3, shape)


def randomize(model: keras.Model, draw: np.random.Generator) -> None:
    for weight in model.weights:
        weight.assign(random_weight(weight.name, weight.shape, draw))


def random_inputs(description: Spec, draw: np.random.Generator, rows: int = ROWS) -> Tensors:
    """The x/ tensors: normal values, or ids that every embedding accepts."""
    id_limit = min((spec["vocabulary"] for spec in description["layers"] if "vocabulary" in spec), default=1)
    tensors: Tensors = {}
    for spec in description["layers"]:
        if spec["type"] == "input":
            shape = (rows, *(size or FREE_LENGTH for size in spec["shape"]))
            ids = spec.get("dtype") == "i32"
            tensors[f"x/{spec['name']}"] = draw.integers(id_limit, size=shape) if ids else draw.normal(size=shape)
    return narrowed(tensors)


def random_target(loss: str, shape: tuple[int, ...], draw: np.random.Generator) -> NDArray[Any]:
    if loss in ("mse", "mae"):
        return draw.normal(size=shape)
    if loss == "binary_crossentropy":
        return draw.integers(2, size=shape).astype(float)
    classes = draw.integers(shape[-1], size=shape[:-1])
    return classes if loss.startswith("sparse") else np.eye(shape[-1])[classes]


def narrowed(tensors: Tensors) -> Tensors:
    return {k: np.ascontiguousarray(v, np.int32 if v.dtype.kind == "i" else np.float32) for k, v in tensors.items()}


def inputs_for(model: keras.Model, description: Spec, tensors: Tensors) -> object:
    names = [spec["name"] for spec in description["layers"] if spec["type"] == "input"]
    nest = model.input if len(names) > 1 else 0
    return keras.tree.pack_sequence_as(nest, [tensors[f"x/{name}"] for name in names])


def predictions(model: keras.Model, description: Spec, tensors: Tensors) -> Tensors:
    values = keras.tree.flatten(model(inputs_for(model, description, tensors), training=False))
    return {f"predict/{out['name']}": np.array(v) for out, v in zip(description["outputs"], values, strict=True)}


def training_answers(model: keras.Model, description: Spec, variables: dict[str, Any], tensors: Tensors) -> Tensors:
    """The loss and its gradients, and then the weights after some steps."""
    x = inputs_for(model, description, tensors)
    targets = [tensors.get(f"y/{output['name']}") for output in description["outputs"]]
    y = targets if len(targets) > 1 else targets[0]
    model.test_on_batch(x, y)  # builds the loss
    groups = model.trainable_variables, model.non_trainable_variables, model.metrics_variables
    state = ([variable.value for variable in group] for group in groups)
    loss_and_gradients = jax.value_and_grad(model.compute_loss_and_updates, has_aux=True)
    (loss, _), gradients = loss_and_gradients(*state, x, y, None, training=True, optimizer_variables=[])
    names = {id(variable): name for name, variable in variables.items()}
    answers = {f"grad/{names[id(v)]}": np.array(g) for v, g in zip(model.trainable_variables, gradients, strict=True)}
    for _ in range(STEPS):
        model.train_on_batch(x, y)
    return answers | {"loss": np.reshape(loss, [1])} | {f"after/{name}": v.numpy() for name, v in variables.items()}


def write_case(folder: Path, description: Spec) -> None:
    draw = np.random.default_rng(0)
    model, variables = to_keras(description)
    for name, variable in sorted(variables.items()):
        variable.assign(random_weight(name, variable.shape, draw))
    folder.mkdir(parents=True, exist_ok=True)
    write_wick(folder / "model.safetensors", description, {name: v.numpy() for name, v in variables.items()})

    tensors = random_inputs(description, draw)
    tensors |= predictions(model, description, tensors)
    for output in description["outputs"]:
        if output.get("loss", "none") != "none":
            shape = tensors[f"predict/{output['name']}"].shape
            tensors |= narrowed({f"y/{output['name']}": random_target(output["loss"], shape, draw)})
    tensors |= training_answers(model, description, variables, tensors)
    save_file(narrowed(tensors), folder / "expect.safetensors")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("descriptions", type=Path, help="a JSON object of descriptions, by the names of their cases")
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", help="by default all")
    args = parser.parse_args()
    descriptions = json.loads(args.descriptions.read_text())
    for name in args.cases or descriptions:
        write_case(args.folder / name, descriptions[name])


if __name__ == "__main__":
    main()
