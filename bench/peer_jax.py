"""A workload's training step in JAX."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from workload import Layer, Workload, calls_in_a_span, median_call_us

VERSION: str = jax.__version__
MOST_SCAN_STEPS = 50
IMAGE_AXES = ("NHWC", "HWIO", "NHWC")

Weights = list[list[Array]]
Batch = dict[str, Array]

LOSSES: dict[str, Callable[[Array, Array], Array]] = {
    "mse": lambda y, t: (y - t) ** 2,
    "binary_crossentropy": lambda y, t: jax.nn.softplus(y) - y * t,
    "categorical_crossentropy": lambda y, t: -(t * jax.nn.log_softmax(y)).sum(-1),
    "sparse_categorical_crossentropy": lambda y, t: -jnp.take_along_axis(jax.nn.log_softmax(y), t[:, None], -1),
}


class State(NamedTuple):
    weights: Weights
    mean: Weights
    square: Weights
    steps: Array
    total_loss: Array


def weight_shapes(layer: Layer, width: int, units: int) -> list[tuple[int, ...]]:
    match layer["type"]:
        case "conv2d" | "conv2d_transpose" | "dense":
            return [(*layer.get("kernel", ()), width // layer.get("groups", 1), units), (units,)]
        case "embedding":
            return [(layer["vocabulary"], units)]
        case "lstm":
            return [(width, 4 * units), (units, 4 * units), (4 * units,)]
    return []


def first_state(work: Workload, random: np.random.Generator) -> State:
    def weights_of(layer: Layer) -> list[Array]:
        shapes = weight_shapes(layer, work.input_width(layer), work.shapes[layer["name"]][-1])
        return [jnp.asarray(random.normal(0, 0.03, shape).astype(np.float32)) for shape in shapes]

    weights = [weights_of(layer) for layer in work.layers]
    mean, square = (jax.tree.map(jnp.zeros_like, weights) for _ in range(2))
    return State(weights, mean, square, jnp.int32(0), jnp.float32(0))


def lstm(layer: Layer, x: Array, kernel: Array, recurrent: Array, bias: Array) -> Array:
    def cell(state: tuple[Array, Array], gates: Array) -> tuple[tuple[Array, Array], Array]:
        i, f, g, o = jnp.split(gates + state[0] @ recurrent, 4, -1)
        c = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
        h = jax.nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), h

    zero = jnp.zeros((len(x), layer["units"]))
    unroll = 1 if jax.default_backend() == "cpu" else 10
    (last, _), every = lax.scan(cell, (zero, zero), x.swapaxes(0, 1) @ kernel + bias, unroll=unroll)
    return every.swapaxes(0, 1) if layer.get("return_sequences") else last


def forward(layer: Layer, inputs: list[Array], w: list[Array]) -> Array:
    x = inputs[0]
    match layer["type"]:
        case "conv2d":
            options = {"dimension_numbers": IMAGE_AXES, "feature_group_count": layer.get("groups", 1)}
            return lax.conv_general_dilated(x, w[0], layer["stride"], layer["padding"].upper(), **options) + w[1]
        case "conv2d_transpose":
            return lax.conv_transpose(x, w[0], layer["stride"], "SAME", dimension_numbers=IMAGE_AXES) + w[1]
        case "max_pool2d":
            return lax.reduce_window(x, -jnp.inf, lax.max, (1, *layer["window"], 1), (1, *layer["stride"], 1), "VALID")
        case "dense":
            return x @ w[0] + w[1]
        case "embedding":
            return w[0][x]
        case "lstm":
            return lstm(layer, x, *w)
        case "flatten":
            return x.reshape(len(x), -1)
    return jnp.concatenate(inputs, -1)


def loss_of(weights: Weights, work: Workload, batch: Batch) -> Array:
    values = dict(batch)
    for layer, w in zip(work.layers, weights, strict=True):
        y, activation = forward(layer, [values[name] for name in layer["inputs"]], w), work.activation(layer)
        values[layer["name"]] = getattr(jax.nn, activation)(y) if activation else y
    return sum(o["weight"] * LOSSES[o["loss"]](values[o["name"]], batch[o["name"]]).mean() for o in work.outputs)


def step(work: Workload, state: State, data: Batch, order: Array) -> State:
    weights, mean, square, steps, total_loss = state
    rows = order[steps % len(order)]
    loss, gradients = jax.value_and_grad(loss_of)(weights, work, {name: value[rows] for name, value in data.items()})
    steps, each = steps + 1, jax.tree.map
    if work.optimizer == "adam":
        mean = each(lambda m, g: 0.9 * m + 0.1 * g, mean, gradients)
        square = each(lambda v, g: 0.999 * v + 0.001 * g * g, square, gradients)
        rate = 1e-3 * jnp.sqrt(1 - 0.999**steps) / (1 - 0.9**steps)
        weights = each(lambda w, m, v: w - rate * m / (jnp.sqrt(v) + 1e-7), weights, mean, square)
    else:
        square = each(lambda v, g: 0.9 * v + 0.1 * g * g, square, gradients)
        weights = each(lambda w, g, v: w - 1e-3 * g * lax.rsqrt(v + 1e-7), weights, gradients, square)
    return State(weights, mean, square, steps, total_loss + loss)


def step_us(work: Workload, mode: str, device: str) -> float:
    jax.config.update("jax_platforms", "cuda" if device == "gpu" else "cpu")
    random = np.random.default_rng(1)
    state = first_state(work, random)
    data = {name: jnp.asarray(array) for name, array in work.random_data().items()}
    order = jnp.asarray(random.permutation(work.rows).reshape(-1, work.batch))

    def call(state: State, data: Batch, order: Array, steps: int) -> State:
        if steps == 1:
            return step(work, state, data, order)
        state, _ = lax.scan(lambda before, _: (step(work, before, data, order), None), state, length=steps)
        return state

    compiled = jax.jit(call, donate_argnums=0, static_argnums=3)
    steps = 1

    def run() -> None:
        nonlocal state
        state = compiled(state, data, order, steps)

    def loss() -> float:
        return float(jax.block_until_ready(state).total_loss)

    if mode == "jax-scan":
        steps = min(max(calls_in_a_span(run, loss), 2), MOST_SCAN_STEPS)
    return median_call_us(run, loss) / steps
