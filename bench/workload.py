"""What the peers share: a wick model description, random data for it, and the way that a step is timed."""

import json
import math
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Layer = dict[str, Any]
Shape = list[int]

BATCHES = 16
SPAN_SECONDS = 0.15


class Workload:
    """A model description and a batch size, from "MODEL.json:BATCH"."""

    def __init__(self, argument: str) -> None:
        path, batch = argument.rsplit(":", 1)
        model = json.loads(Path(path).read_text())
        self.name = Path(path).stem
        self.batch = int(batch)
        self.rows = BATCHES * self.batch
        self.inputs: list[Layer] = []
        self.layers: list[Layer] = []
        self.outputs: list[dict[str, Any]] = model["outputs"]
        self.optimizer: str = model["optimizer"]["type"]
        self.shapes: dict[str, Shape] = {}

        before = None
        for layer in model["layers"]:
            if layer["type"] == "input":
                self.inputs.append(layer)
                self.shapes[layer["name"]] = layer["shape"]
            else:
                self.layers.append(layer)
                inputs = layer.setdefault("inputs", [before])
                self.shapes[layer["name"]] = output_shape(layer, [self.shapes[name] for name in inputs])
            before = layer["name"]

    def input_width(self, layer: Layer) -> int:
        return self.shapes[layer["inputs"][0]][-1]

    def activation(self, layer: Layer) -> str | None:
        """None also where a cross-entropy takes the layer's logits."""
        takes_logits = any(out["name"] == layer["name"] and "crossentropy" in out["loss"] for out in self.outputs)
        return None if takes_logits else layer.get("activation")

    def random_data(self) -> dict[str, NDArray[Any]]:
        """Inputs and targets by name."""
        random = np.random.default_rng(0)
        id_limits = {layer["inputs"][0]: layer["vocabulary"] for layer in self.layers if layer["type"] == "embedding"}
        sparse = {output["name"] for output in self.outputs if output["loss"].startswith("sparse")}

        def array(name: str) -> NDArray[Any]:
            size = [self.rows, *self.shapes[name]]
            if name in id_limits:
                return random.integers(int(id_limits[name]), size=size, dtype=np.int32)
            if name in sparse:
                return random.integers(size[-1], size=size[:-1], dtype=np.int32)
            return random.random(size, dtype=np.float32)

        return {port["name"]: array(port["name"]) for port in self.inputs + self.outputs}


def output_shape(layer: Layer, inputs: list[Shape]) -> Shape:
    """Channels last, without the batch axis."""
    first = inputs[0]
    match layer["type"]:
        case "conv2d_transpose":
            return [n * s for n, s in zip(first[:2], layer["stride"], strict=True)] + [layer["filters"]]
        case "conv2d" | "max_pool2d":
            window = layer.get("kernel") or layer["window"]
            lost = [0 if layer["padding"] == "same" else k - 1 for k in window]
            sides = [math.ceil((n - k) / s) for n, k, s in zip(first[:2], lost, layer["stride"], strict=True)]
            return [*sides, layer.get("filters", first[-1])]
        case "flatten":
            return [math.prod(first)]
        case "concat":
            return [*first[:-1], sum(shape[-1] for shape in inputs)]
        case "embedding":
            return [*first, layer["units"]]
        case "lstm" if not layer.get("return_sequences"):
            return [layer["units"]]
        case "dense" | "lstm":
            return [*first[:-1], layer["units"]]
    raise SystemExit(f"the peers have no layer type {layer['type']!r}")


def span_seconds(run: Callable[[], object], loss: Callable[[], float], calls: int) -> float:
    """The time of one of `calls` calls. `loss` waits for the device, and gives the sum of the losses."""
    loss()
    start = time.perf_counter()
    for _ in range(calls):
        run()
    if not math.isfinite(loss()):
        raise SystemExit("the loss is not finite, so the time would mean nothing")
    return (time.perf_counter() - start) / calls


def calls_in_a_span(run: Callable[[], object], loss: Callable[[], float]) -> int:
    """Finding that out is the warm-up. It takes two calls if they are slow."""
    run()
    calls = 1
    while (seconds := span_seconds(run, loss, calls)) * calls < SPAN_SECONDS / 2:
        calls *= 2
    return math.ceil(SPAN_SECONDS / seconds)


def median_call_us(run: Callable[[], object], loss: Callable[[], float]) -> float:
    """The median of five spans, after a warm-up."""
    calls = calls_in_a_span(run, loss)
    span_seconds(run, loss, calls)
    return statistics.median(span_seconds(run, loss, calls) for _ in range(5)) * 1e6
