#!/usr/bin/env python3
"""Turns a Keras 3 model into a wick model file, and back. What the other side lacks is refused by name.

    keras_exchange.py to-wick MODEL.keras OUT.safetensors
    keras_exchange.py to-wick InceptionV3 OUT.safetensors
    keras_exchange.py to-keras MODEL.safetensors OUT.keras

As a module, it has save_wick(model, path) and load_wick(path).
"""

import argparse
import inspect
import json
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

import keras
import numpy as np
from keras import layers, losses, optimizers
from keras.src.ops.node import Node
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import save

Configurable: TypeAlias = keras.Operation | keras.Loss | keras.Optimizer
Option: TypeAlias = Any
Spec = dict[str, Option]
Tensors = dict[str, NDArray[Any]]

# For each of wick's types, its twin in Keras and its keys.
CONV = "filters kernel stride dilation padding activation no_bias non_negative"
STEP = "learning_rate weight_decay clip_norm"
LAYERS: dict[str, tuple[Any, str]] = {
    "dense": (layers.Dense, "units activation no_bias non_negative"),
    "conv1d": (layers.Conv1D, CONV + " groups"),
    "conv2d": (layers.Conv2D, CONV + " groups"),
    "conv2d_transpose": (layers.Conv2DTranspose, CONV),
    "embedding": (layers.Embedding, "vocabulary units mask_zero"),
    "lstm": (layers.LSTM, "units return_sequences"),
    "concat": (layers.Concatenate, ""),
    "add": (layers.Add, ""),
    "multiply": (layers.Multiply, ""),
    "flatten": (layers.Flatten, ""),
    "reshape": (layers.Reshape, "shape"),
    "activation": (layers.Activation, "activation"),
    "max_pool2d": (layers.MaxPooling2D, "window stride padding"),
    "avg_pool2d": (layers.AveragePooling2D, "window stride padding"),
    "global_avg_pool2d": (layers.GlobalAveragePooling2D, ""),
    "upsample2d": (layers.UpSampling2D, "factor"),
    "zero_pad2d": (layers.ZeroPadding2D, "padding"),
    "batch_norm": (layers.BatchNormalization, "momentum epsilon no_scale no_center"),
    "layer_norm": (layers.LayerNormalization, "epsilon no_scale no_center"),
    "dropout": (layers.Dropout, "rate"),
    "gaussian_noise": (layers.GaussianNoise, "stddev"),
}
OPTIMIZERS: dict[str, tuple[Any, str]] = {
    "sgd": (optimizers.SGD, STEP + " momentum"),
    "rmsprop": (optimizers.RMSprop, STEP + " rho epsilon"),
    "adam": (optimizers.Adam, STEP + " beta1 beta2 epsilon"),
}
LOSSES: dict[str, Any] = {
    "mse": losses.MeanSquaredError,
    "mae": losses.MeanAbsoluteError,
    "binary_crossentropy": losses.BinaryCrossentropy,
    "categorical_crossentropy": losses.CategoricalCrossentropy,
    "sparse_categorical_crossentropy": losses.SparseCategoricalCrossentropy,
}
ACTIVATIONS = ("linear", "relu", "leaky_relu", "sigmoid", "tanh", "gelu", "silu", "softmax")
LEAKY_SLOPE = 0.2
PASSES_MASK = ("dense", "activation", "dropout", "gaussian_noise", "batch_norm", "layer_norm")

# The keys that Keras spells differently, as `key` or `type.key`. Those that start with no_ have the opposite sense.
KERAS_KEYS = {
    "kernel": "kernel_size", "stride": "strides", "dilation": "dilation_rate", "window": "pool_size", "factor": "size",
    "vocabulary": "input_dim", "embedding.units": "output_dim", "shape": "target_shape",
    "no_bias": "use_bias", "no_scale": "scale", "no_center": "center", "non_negative": "kernel_constraint",
    "beta1": "beta_1", "beta2": "beta_2", "clip_norm": "global_clipnorm",
}  # fmt: skip

# Keras's options that change no result once there are weights, and those that change only training.
HARMLESS = re.compile(r"name|trainable|seed|.*_initializer|unit_forget_bias|unroll|synchronized")
TRAINING_ONLY = re.compile(r".*_regularizer|.*_constraint|dropout|recurrent_dropout|noise_shape|renorm.*")
HINT = "; --predict-only leaves out what only training needs"


class UnsupportedError(ValueError):
    """The model has something that the other side cannot express."""


def keras_key(kind: str, key: str) -> str:
    return KERAS_KEYS.get(f"{kind}.{key}", KERAS_KEYS.get(key, key))


def phrase(thing: Configurable) -> str:
    return f'"{thing.name}" ({type(thing).__name__})'


# ---- From Keras to wick ----


class Config:
    """The options of a layer, loss or optimizer. Each must be taken, or else be one whose loss changes nothing."""

    def __init__(self, owner: Configurable) -> None:
        self.owner = owner
        self.left: Spec = owner.get_config()
        if isinstance(owner, keras.Layer):  # Some layers' configs leave these two out.
            self.left |= {"dtype": owner.dtype_policy.name, "activity_regularizer": owner.activity_regularizer}

    def refusal(self, key: str, value: object, hint: str = "") -> UnsupportedError:
        shown = value.get("class_name", value) if isinstance(value, dict) else value
        return UnsupportedError(f"{phrase(self.owner)} has {key}={shown!r}, which wick lacks{hint}")

    def take(self, key: str, *allowed: object) -> Option:
        value = self.left.pop(key, None)
        if allowed and value not in allowed:
            raise self.refusal(key, value, f"; it has {', '.join(map(repr, allowed))}")
        return value

    def translate(self, kind: str, keys: str) -> Spec:
        spec: Spec = {"type": kind}
        for key in keys.split():
            theirs = keras_key(kind, key)
            if key == "non_negative":
                constraint = getattr(self.owner, theirs, None)
                value = type(constraint) is keras.constraints.NonNeg and bool(self.take(theirs))
            elif key.startswith("no_"):
                value = not self.take(theirs)
            else:
                value = self.take(theirs, *(ACTIVATIONS if key == "activation" else ()))
            if value is not None and value is not False:
                spec[key] = value[0] if kind == "conv1d" and isinstance(value, tuple | list) else value
        return spec

    def finish(self, predict_only: bool = False) -> None:
        defaults = {key: each.default for key, each in inspect.signature(type(self.owner)).parameters.items()}
        defaults |= {"dtype": "float32", "data_format": "channels_last"}
        for key, value in self.left.items():
            usual = value == defaults[key] if key in defaults else not value
            training_only = TRAINING_ONLY.fullmatch(key)
            if not (usual or HARMLESS.fullmatch(key) or (training_only and predict_only)):
                raise self.refusal(key, value, HINT if training_only else "")


def type_of(thing: Configurable, table: dict[str, tuple[Any, str]]) -> str | None:
    """A subclass has no twin, since it may compute anything."""
    return next((kind for kind, (twin, _) in table.items() if type(thing) is twin), None)


def named_weights(layer: keras.Layer) -> dict[str, keras.Variable]:
    """A layer's variables, under wick's names for them."""
    if type(layer) is layers.Bidirectional:
        backward = {f"backward_{weight.name}": weight for weight in layer.backward_layer.weights}
        return named_weights(layer.forward_layer) | backward
    return {weight.name: weight for weight in layer.weights}


def is_frozen(layer: keras.Layer, predict_only: bool) -> bool:
    learned = [weight for name, weight in named_weights(layer).items() if not name.startswith("moving_")]
    if len({weight.trainable for weight in learned}) > 1 and not predict_only:
        raise UnsupportedError(f"{phrase(layer)} is partly frozen, and wick freezes only whole layers{HINT}")
    return not learned[0].trainable if learned else bool(layer.weights) and not layer.trainable


def bidirectional_spec(layer: keras.Layer, config: Config, predict_only: bool) -> Spec:
    halves = []
    for key, half, backwards in ("layer", layer.forward_layer, False), ("backward_layer", layer.backward_layer, True):
        if type(half) is not layers.LSTM:
            raise config.refusal(key, type(half).__name__)
        options = Config(half)
        options.take("go_backwards", backwards)
        options.take("zero_output_for_mask", half.return_sequences)
        halves.append(options.translate("lstm", LAYERS["lstm"][1]))
        options.finish(predict_only)
        config.take(key)
    if halves[0] != halves[1]:
        raise UnsupportedError(f"{phrase(layer)} has two directions that differ, which wick lacks")
    return halves[0] | {"bidirectional": True}


def depthwise_parts(layer: keras.Layer, config: Config, weights: Tensors, channels: int) -> list[tuple[Spec, Tensors]]:
    """A depthwise convolution has a group for each channel. A separable one is that, and then a 1x1 convolution."""
    spatial = config.translate("conv2d", "kernel stride dilation padding")
    spatial |= {"filters": channels * config.take("depth_multiplier"), "groups": channels}
    ending = config.translate("conv2d", "activation no_bias")
    kernel = weights.pop("kernel" if type(layer) is layers.DepthwiseConv2D else "depthwise_kernel")
    kernel = kernel.reshape(*kernel.shape[:2], 1, -1)
    if type(layer) is layers.DepthwiseConv2D:
        return [(spatial | ending, {"kernel": kernel} | weights)]
    weights["kernel"] = weights.pop("pointwise_kernel")
    pointwise = ending | {"filters": config.take("filters"), "kernel": [1, 1]}
    return [(spatial | {"no_bias": True}, {"kernel": kernel}), (pointwise, weights)]


def layer_spec(layer: keras.Layer, config: Config, predict_only: bool) -> Spec:
    if kind := type_of(layer, LAYERS):
        return config.translate(kind, LAYERS[kind][1])
    if type(layer) is layers.Bidirectional:
        return bidirectional_spec(layer, config, predict_only)
    if type(layer) in (layers.ReLU, layers.LeakyReLU):
        slope = config.take("negative_slope", 0, LEAKY_SLOPE)
        return {"type": "activation", "activation": "leaky_relu" if slope else "relu"}
    if type(layer) in (layers.Softmax, layers.Identity):
        return {"type": "activation", "activation": "softmax" if type(layer) is layers.Softmax else "linear"}
    raise UnsupportedError(f"wick has no layer like {phrase(layer)}")


def layer_parts(layer: keras.Layer, shapes: list[Any], predict_only: bool) -> list[tuple[Spec, Tensors]]:
    """The chain of wick layers that does what a Keras layer does to inputs of these shapes, with their weights."""
    config = Config(layer)
    weights = {name: weight.numpy() for name, weight in named_weights(layer).items()}
    if type(layer) in (layers.DepthwiseConv2D, layers.SeparableConv2D):
        parts = depthwise_parts(layer, config, weights, shapes[0][-1])
    else:
        parts = [(layer_spec(layer, config, predict_only), weights)]
    if np.ravel(config.left.get("axis", -1)).tolist() in ([-1], [len(shapes[0]) - 1]):
        config.take("axis")
    config.finish(predict_only)
    if type(layer) in (layers.Add, layers.Multiply) and len({shape[1:] for shape in shapes}) > 1:
        raise UnsupportedError(f"{phrase(layer)} broadcasts {shapes}, and wick needs inputs of one shape")
    frozen = {"frozen": True} if is_frozen(layer, predict_only) else {}
    return [(spec | frozen, tensors) for spec, tensors in parts]


def node_of(tensor: keras.KerasTensor) -> Node:
    """The call that made a symbolic tensor. Keras has no public way to walk a graph."""
    operation, index, _ = tensor._keras_history
    return operation._inbound_nodes[index]


def operands_of(node: Node) -> list[keras.KerasTensor]:
    arguments = node.arguments
    return list(keras.tree.flatten(arguments.args[0] if arguments.args else arguments.kwargs.get("inputs", [])))


# Earlier versions of Keras note training=False on every call of a dropout, and override it in training.
RECORDS_MODE = "training" in node_of(layers.Dropout(0.5, name="b")(keras.Input([1], name="a"))).arguments.kwargs


def calls_in_order(model: keras.Model) -> Iterator[Node]:
    """Each call after those that it needs. Depth first keeps few tensors alive, and a stack allows any depth."""
    if not type(model).call.__module__.startswith("keras.src.models") or not getattr(model, "outputs", None):
        raise UnsupportedError(f"{phrase(model)} is not a Functional model, or a Sequential one with an Input")
    known, stack = {id(tensor) for tensor in model.inputs}, model.outputs[::-1]
    while stack:
        if id(stack[-1]) in known:
            stack.pop()
            continue
        node = node_of(stack[-1])
        if type(node.operation).__module__.startswith("keras.src.ops"):
            raise UnsupportedError(f"{phrase(node.operation)} is an operation, and only layers can be exchanged")
        waiting = [tensor for tensor in operands_of(node) if id(tensor) not in known]
        stack += waiting[::-1]
        if not waiting:
            known.update(map(id, node.outputs))
            yield node


class Graph:
    """A Keras model as one flat list of wick layers."""

    def __init__(self, model: keras.Model, predict_only: bool) -> None:
        self.predict_only = predict_only
        self.specs: dict[str, Spec] = {}
        self.tensors: Tensors = {}
        self.owners: dict[tuple[int, int], str] = {}  # the first use of each part of a Keras layer
        self.masks: dict[str, set[str]] = {}  # for a masked layer, the layers whose ids give its mask
        inputs = [self.add_input(tensor) for tensor in getattr(model, "inputs", None) or []]
        self.outputs = self.add_model(model, inputs, "", None)
        self.settle_ids(dict(zip(inputs, model.inputs, strict=True)))
        if len(set(self.outputs)) < len(self.outputs):
            raise UnsupportedError(f"the outputs {self.outputs} have one tensor twice, which wick lacks")

    def add(self, wanted: str, spec: Spec) -> str:
        name = base = wanted.replace("/", "_")
        use = 1
        while name in self.specs:
            use += 1
            name = f"{base}.{use}"
        self.specs[name] = {"name": name} | spec
        return name

    def add_input(self, tensor: keras.KerasTensor) -> str:
        config = Config(node_of(tensor).operation)
        for key in "sparse", "ragged", "optional":
            config.take(key, False, None)
        return self.add(config.owner.name, {"type": "input", "shape": tensor.shape[1:]})

    def add_model(self, model: keras.Model, inputs: list[str], prefix: str, training: bool | None) -> list[str]:
        """`training` is the mode that an enclosing call fixed, if one did."""
        calls = list(calls_in_order(model))
        if model.activity_regularizer and not self.predict_only:
            raise UnsupportedError(f"{phrase(model)} has an activity_regularizer, which wick lacks{HINT}")
        names = dict(zip(map(id, model.inputs), inputs, strict=True))
        for node in calls:
            layer, sources = node.operation, [names[id(tensor)] for tensor in operands_of(node)]
            mode = self.check_arguments(node, sources, names).get("training", training)
            if isinstance(layer, keras.Model):
                results = self.add_model(layer, sources, f"{prefix}{layer.name}.", mode)
            else:
                results = [self.add_layer(node, sources, prefix + layer.name, mode)]
            names.update(zip(map(id, node.outputs), results, strict=True))
        return [names[id(tensor)] for tensor in model.outputs]

    def check_arguments(self, node: Node, sources: list[str], names: dict[int, str]) -> Spec:
        """Refuses what a call passes beside its inputs and its mode."""
        passed = dict(enumerate(node.arguments.args[1:], 2)) | node.arguments.kwargs
        given = {
            str(key): value for key, value in passed.items() if any(v is not None for v in keras.tree.flatten(value))
        }
        for key, value in given.items():
            if key not in ("inputs", "training") and not (key == "mask" and self.is_own_mask(value, sources, names)):
                raise UnsupportedError(f"{phrase(node.operation)} is called with argument {key}, which wick lacks")
        return given

    def is_own_mask(self, mask: object, sources: list[str], names: dict[int, str]) -> bool:
        """Earlier versions of Keras write an embedding's mask into the graph, as ids != 0."""
        if not isinstance(mask, keras.KerasTensor) or type(node_of(mask).operation).__name__ != "NotEqual":
            return False
        ids, padding = node_of(mask).arguments.args
        return np.isscalar(padding) and padding == 0 and self.masks.get(sources[0]) == {names.get(id(ids))}

    def add_layer(self, node: Node, sources: list[str], wanted: str, training: bool | None) -> str:
        layer = node.operation
        parts = layer_parts(layer, [tensor.shape for tensor in operands_of(node)], self.predict_only)
        if type(layer) is layers.Softmax and sources[0] in self.masks:
            raise UnsupportedError(f"{phrase(layer)} gets a mask, which wick's softmax would not obey")
        if parts[0][0].get("return_sequences") and sources[0] in self.masks and not layer.supports_masking:
            # Keras 3.16 drops the mask after an LSTM. Flattening does that on both sides, and costs wick nothing.
            shape = [size or -1 for size in node.outputs[0].shape[1:]]
            parts += [({"type": "flatten"}, {}), ({"type": "reshape", "shape": shape}, {})]
        for place, (spec, weights) in enumerate(parts):
            has_modes = spec["type"] in ("dropout", "gaussian_noise", "batch_norm") and "frozen" not in spec
            if has_modes and training is not None and (training or not (self.predict_only or RECORDS_MODE)):
                hint = "" if training else HINT
                raise UnsupportedError(f"{phrase(layer)} is called with training={training}, which wick lacks{hint}")
            name = self.add(
                wanted if place == len(parts) - 1 else f"{wanted}.{spec['type']}", spec | {"inputs": sources}
            )
            owner = self.owners.setdefault((id(layer), place), name)
            if owner == name:
                self.tensors |= {f"{name}/{key}": np.ascontiguousarray(value) for key, value in weights.items()}
            elif weights:
                self.specs[name]["weights_of"] = owner
            self.follow_mask(self.specs[name])
            sources = [name]
        return sources[0]

    def follow_mask(self, spec: Spec) -> None:
        passes = spec["type"] in PASSES_MASK or spec.get("return_sequences") or len(spec["inputs"]) > 1
        if spec.get("mask_zero"):
            self.masks[spec["name"]] = set(spec["inputs"])
        elif passes and all(source in self.masks for source in spec["inputs"]):
            self.masks[spec["name"]] = set().union(*(self.masks[source] for source in spec["inputs"]))

    def settle_ids(self, inputs: dict[str, Any]) -> None:
        """An Input is float32 unless it says otherwise, even one of ids, so its readers decide wick's type."""
        uses: dict[str, set[str]] = {name: {"f32"} if name in self.outputs else set() for name in self.specs}
        for name, spec in reversed(self.specs.items()):
            reads = "i32" if spec["type"] == "embedding" else "f32"
            if spec["type"] in ("flatten", "reshape"):
                uses[spec["inputs"][0]] |= uses[name]
            elif "i32" in uses[name] and (name not in inputs or "f32" in uses[name]):
                raise UnsupportedError(f'"{name}" feeds an embedding, and in wick only an input of ids alone can')
            elif name not in inputs:
                for source in spec["inputs"]:
                    uses[source].add(reads)
            elif "i32" in uses[name]:
                spec["dtype"] = "i32"
            elif inputs[name].dtype != "float32":
                raise UnsupportedError(f'the input "{name}" has dtype={inputs[name].dtype}, and wick needs float32')


def loss_name(loss: object) -> str:
    if loss is None:
        return "none"
    loss = losses.get(loss)
    for name, twin in LOSSES.items():
        if type(loss) is twin:
            Config(loss).finish()
        if type(loss) is twin or loss is losses.get(name):
            return name
    raise UnsupportedError(f"wick has no loss like {getattr(loss, '__name__', type(loss).__name__)}")


def by_output(model: keras.Model, setting: Option) -> list[Any]:
    """A setting of compile(), which may be one value, a list or a dict, as a list in the order of the outputs."""
    if not keras.tree.is_nested(setting):
        return [setting] * len(model.outputs)
    if isinstance(setting, dict):
        graph = getattr(model, "_functional", model)
        keys = sorted(graph.output) if isinstance(graph.output, dict) else graph.output_names
        if not set(setting) <= set(keys):
            raise UnsupportedError(f"the losses are for {list(setting)}, and the outputs are {keys}")
        setting = [setting.get(key) for key in keys]
    if len(setting) != len(model.outputs) or any(map(keras.tree.is_nested, setting)):
        raise UnsupportedError("wick needs one loss, or none, for each output")
    return list(setting)


def optimizer_spec(optimizer: keras.Optimizer) -> Spec:
    kind = "adam" if type(optimizer) is optimizers.AdamW else type_of(optimizer, OPTIMIZERS)
    if not kind:
        raise UnsupportedError(f"wick has no optimizer like {phrase(optimizer)}")
    if any(value for key, value in vars(optimizer).items() if key.startswith("_exclude_from_weight_decay")):
        raise UnsupportedError(f"{phrase(optimizer)} has exclude_from_weight_decay, which wick lacks")
    config = Config(optimizer)
    spec = config.translate(kind, OPTIMIZERS[kind][1])
    config.finish()
    if not isinstance(spec["learning_rate"], float):
        raise config.refusal("learning_rate", spec["learning_rate"])
    return spec | {"learning_rate": float(str(np.float32(spec["learning_rate"])))}  # 0.001, not 0.00100000005


def training_of(model: keras.Model, outputs: list[str]) -> Spec:
    """The losses and the optimizer of a compiled model."""
    try:
        if (
            type(model).train_step is not keras.Model.train_step
            or type(model).compute_loss is not keras.Model.compute_loss
        ):
            raise UnsupportedError(f"{phrase(model)} has its own train_step or compute_loss, which wick lacks")
        shares = by_output(model, model.get_compile_config()["loss_weights"])
        specs = [
            {"name": name, "loss": loss_name(loss), "weight": 1.0 if share is None else float(share)}
            for name, loss, share in zip(outputs, by_output(model, model.loss), shares, strict=True)
        ]
        return {"outputs": specs} | ({"optimizer": optimizer_spec(model.optimizer)} if model.optimizer else {})
    except UnsupportedError as error:
        raise UnsupportedError(f"{error}{HINT}") from None


def from_keras(model: keras.Model, predict_only: bool = False) -> tuple[Spec, Tensors]:
    """The wick description of a Keras model, and its weights."""
    graph = Graph(model, predict_only)
    description = {"wick": 1, "layers": list(graph.specs.values()), "outputs": [{"name": n} for n in graph.outputs]}
    if model.compiled and not predict_only:
        description |= training_of(model, graph.outputs)
    return description, graph.tensors


def write_wick(path: Path | str, description: Spec, tensors: Tensors, texts: dict[str, str] | None = None) -> None:
    metadata = {"wick": json.dumps(description)} | {f"user/{key}": text for key, text in (texts or {}).items()}
    part = Path(f"{path}.part")  # A failure leaves an earlier file whole.
    try:
        part.write_bytes(save(tensors, metadata))
        part.replace(path)
    finally:
        part.unlink(missing_ok=True)


def save_wick(
    model: keras.Model, path: Path | str, predict_only: bool = False, texts: dict[str, str] | None = None
) -> None:
    """Writes a Keras model as a wick file, in which wick_get_text() finds `texts`. Raises UnsupportedError."""
    write_wick(path, *from_keras(model, predict_only), texts)


# ---- From wick to Keras ----


def keras_twin(spec: Spec, table: dict[str, tuple[Any, str]], others: str, where: str) -> tuple[Any, Spec]:
    """The Keras class for a layer or an optimizer, and its arguments. The caller sees to the keys in `others`."""
    kind, options = spec["type"], dict[str, Any]()
    if kind not in table:
        raise UnsupportedError(f"{where} is of the type {kind}, which Keras lacks")
    twin, keys = table[kind]
    for key, value in spec.items():
        if key in ("type", *others.split()):
            continue
        if key not in keys.split():
            raise UnsupportedError(f"{where} ({kind}) has {key}={value!r}, which Keras lacks")
        if key == "non_negative":
            value = keras.constraints.NonNeg() if value else None
        elif key == "clip_norm":
            value = value or None
        elif key in ("learning_rate", "momentum"):
            value = float(value)
        options[keras_key(kind, key)] = not value if key.startswith("no_") else value
    return twin, options


def without_nulls(spec: Spec) -> Spec:
    return {key: value for key, value in spec.items() if value is not None}


def keras_layer(spec: Spec) -> keras.Layer:
    name = spec["name"]
    others = "name inputs frozen weights_of" + " bidirectional" * (spec["type"] == "lstm")
    twin, options = keras_twin(spec, LAYERS, others, f'the layer "{name}"')
    layer = twin(name=name, **options)
    if spec.get("bidirectional"):
        layer = layers.Bidirectional(layer, name=name)
    layer.trainable = not spec.get("frozen")
    layer.supports_masking |= spec["type"] == "lstm"  # Keras 3.16 would drop the mask.
    return layer


def check_sharing(spec: Spec, owner: Spec) -> None:
    """Keras shares weights by calling one layer again, so both uses must have the same options."""
    of_the_weights = {"name": "twin", "frozen": False} | ({"non_negative": False} if "non_negative" in owner else {})
    mine, theirs = (keras_layer(each | of_the_weights).get_config() for each in (spec, owner))
    for key in mine:
        if mine[key] != theirs.get(key):
            names = f'"{spec["name"]}" has the weights of "{owner["name"]}"'
            raise UnsupportedError(f"{names} but another {key}, which Keras lacks")


def compile_like(model: keras.Model, description: Spec) -> None:
    names = [output.get("loss") or "none" for output in description["outputs"]]
    for output, name in zip(description["outputs"], names, strict=True):
        if name not in (*LOSSES, "none"):
            raise UnsupportedError(f'the output "{output["name"]}" has the loss {name}, which Keras lacks')
    if set(names) == {"none"}:
        return
    optimizer = without_nulls(description.get("optimizer") or {"type": "rmsprop"})
    twin, options = keras_twin(optimizer, OPTIMIZERS, "", "the optimizer")
    model.compile(
        optimizer=twin(**options),
        loss=[None if name == "none" else name for name in names],
        loss_weights=[float(without_nulls(output).get("weight", 1)) for output in description["outputs"]],
    )


def to_keras(description: Spec) -> tuple[keras.Model, dict[str, keras.Variable]]:
    """The Keras model for a description, compiled if it has a loss, and its variables by their names in a wick file."""
    if description.get("wick") != 1:
        raise UnsupportedError("it is not a wick description of version 1")
    values: dict[str, keras.KerasTensor] = {}
    made: dict[str, keras.Layer] = {}
    variables: dict[str, keras.Variable] = {}
    inputs = []
    specs = {spec["name"]: without_nulls(spec) for spec in description["layers"]}
    for name, spec in specs.items():
        if spec["type"] == "input":
            dtype = {"f32": "float32", "i32": "int32"}[spec.get("dtype", "f32")]
            values[name] = keras.Input(spec["shape"], dtype=dtype, name=name)
            inputs.append(values[name])
            continue
        if owner := spec.get("weights_of"):
            check_sharing(spec, specs[owner])
        made[name] = made[owner] if owner else keras_layer(spec)
        operands = [values[source] for source in spec.get("inputs") or [next(reversed(values))]]
        values[name] = made[name](operands if len(operands) > 1 else operands[0])
        if not owner:
            variables |= {f"{name}/{key}": weight for key, weight in named_weights(made[name]).items()}
    outputs = [values[output["name"]] for output in description["outputs"]]
    model = keras.Model(*(ports if len(ports) > 1 else ports[0] for ports in (inputs, outputs)))
    compile_like(model, description)
    return model, variables


def load_wick(path: Path | str) -> keras.Model:
    """The Keras model in a wick file. The optimizer starts afresh. Raises UnsupportedError."""
    with safe_open(path, "numpy") as file:
        model, variables = to_keras(json.loads((file.metadata() or {}).get("wick", "{}")))
        names = file.keys()
        if odd := {name for name in names if name in variables or not name.startswith("train/")} ^ set(variables):
            raise ValueError(f"its tensors and its layers' weights differ in {', '.join(sorted(odd))}")
        for name, variable in variables.items():
            variable.assign(file.get_tensor(name))
    return model


def save_keras(model: keras.Model, path: Path) -> None:
    """Refuses a model from load_wick() that Keras would read back with another meaning."""
    graph = Graph(model, predict_only=True)
    readers = [spec for spec in graph.specs.values() if spec["type"] not in ("input", "reshape", "flatten")]
    read = {*graph.outputs, *(source for spec in readers for source in spec["inputs"])}
    for name in sorted(read & graph.masks.keys()):
        if graph.specs[name]["type"] == "lstm" and not layers.LSTM(1).supports_masking:
            remedy = "use load_wick() from Python, or Keras 3.15"
            raise UnsupportedError(f'Keras {keras.version()} would drop the mask after "{name}"; {remedy}')
    model.save(path)


# ---- The command ----


def application(name: str) -> Callable[..., keras.Model]:
    make = getattr(keras.applications, name, None)
    if not inspect.isfunction(make):
        raise ValueError(f"{name} is not a .keras file, or a model of keras.applications such as InceptionV3")
    return make


def scaling_text(source: str) -> str:
    """How wick-classify turns pixels into inputs, from LOW:HIGH or by trying an application's preprocess_input."""
    if ":" in source:
        low, high = map(float, source.split(":"))
        return json.dumps({"channels": [0, 1, 2], "black": [low] * 3, "white": [high] * 3})
    preprocess = sys.modules[application(source).__module__].preprocess_input
    black, white, *primaries = preprocess(255 * np.vstack([np.zeros(3), np.ones(3), np.eye(3)])[None])[0]
    channels = np.abs(primaries - black).argmax(axis=0)
    return json.dumps({"channels": channels.tolist(), "black": black.tolist(), "white": white.tolist()})


def export(args: argparse.Namespace) -> None:
    texts = {}
    if args.classes:
        texts["classes"] = args.classes.read_text("utf-8-sig")
    if args.model.endswith((".keras", ".h5")):
        if args.weights:
            raise ValueError("it has its own weights; --weights is for a model of keras.applications")
        model = keras.saving.load_model(args.model, compile=not args.predict_only)
    else:
        args.scaling = args.scaling or args.model
        model = application(args.model)(weights=None if args.weights == "none" else args.weights or "imagenet")
        if not args.classes and args.weights in (None, "imagenet"):
            best = keras.applications.imagenet_utils.decode_predictions(np.eye(model.output_shape[-1]), top=1)
            texts["classes"] = "".join(name.replace("_", " ") + "\n" for [(_, name, _)] in best)
    if args.scaling:
        texts["scaling"] = scaling_text(args.scaling)
    if "classes" in texts and (count := len(texts["classes"].splitlines())) != model.outputs[0].shape[-1]:
        raise ValueError(f"it has {model.outputs[0].shape[-1]} classes, and there are {count} names")
    save_wick(model, args.out, args.predict_only, texts)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    there = commands.add_parser("to-wick", help="write a Keras model as a wick file")
    there.set_defaults(run=export)
    back = commands.add_parser("to-keras", help="write a wick file as a Keras model")
    back.set_defaults(run=lambda args: save_keras(load_wick(args.model), args.out))
    for command in there, back:
        command.add_argument("model")
        command.add_argument("out", type=Path)
    there.add_argument("--predict-only", action="store_true", help="leave out losses, optimizer, regularizers and such")
    there.add_argument("--weights", metavar="imagenet|none|FILE", help="of an application [imagenet]")
    there.add_argument("--classes", type=Path, metavar="FILE", help="class names for wick-classify, one on each line")
    there.add_argument("--scaling", metavar="LOW:HIGH|APPLICATION", help="of pixels, for wick-classify")
    args = parser.parse_args(arguments)
    try:
        args.run(args)
    except Exception as error:  # Keras raises plain Exceptions too, as when a download fails.
        print(f"{parser.prog}: {args.model}: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
