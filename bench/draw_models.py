#!/usr/bin/env python3
"""Writes seeded descriptions of narrow models that nobody tuned for, and prints them as workloads for compare.py.

python bench/compare.py --device cpu $(python bench/draw_models.py FOLDER --seed 1)
"""

import argparse
import json
import math
import random
from pathlib import Path
from typing import Any

Layer = dict[str, Any]
CHANNELS = [1, 3, 5, 8, 12, 16, 20, 24, 32]
UNITS = [16, 20, 32, 48, 64, 80, 100, 128]


def convolution(draw: random.Random, kind: str, stride: int, filters: int) -> Layer:
    """Its kernel is odd and covers the stride, as PyTorch's `same` padding needs."""
    kernel = [draw.choice([size for size in (1, 3, 3, 5, 7, 9) if size >= stride]) for _ in range(2)]
    activation = draw.choice(["relu", "relu", "tanh"])
    options = {"filters": filters, "kernel": kernel, "stride": [stride, stride], "activation": activation}
    return {"type": kind, "padding": "same", **options}


def head(draw: random.Random) -> Layer:
    return {"type": "dense", "units": draw.randint(2, 20), "activation": "softmax"}


def image_layers(draw: random.Random) -> list[Layer]:
    shape = [draw.randint(9, 48), draw.randint(9, 48), draw.choice([1, 3, 20])]
    strides = [draw.choice([1, 1, 2, 2, 3, 4]) for _ in range(draw.randint(1, 3))]
    layers = [{"type": "input", "shape": shape}]
    layers += [convolution(draw, "conv2d", stride, draw.choice(CHANNELS)) for stride in strides]
    if draw.random() < 0.5:
        return [*layers, {"type": "flatten"}, head(draw)]
    layers += [convolution(draw, "conv2d_transpose", stride, draw.choice(CHANNELS)) for stride in reversed(strides)]
    return [*layers, convolution(draw, "conv2d", 1, shape[2]) | {"activation": "sigmoid"}]


def sequence_layers(draw: random.Random) -> list[Layer]:
    steps, width = draw.randint(5, 80), draw.choice([3, 20, 32, 50])
    layers: list[Layer] = [{"type": "input", "shape": [steps, width]}]
    if draw.random() < 0.5:
        embedding = {"type": "embedding", "vocabulary": draw.randint(50, 5000), "units": width}
        layers = [{"type": "input", "shape": [steps], "dtype": "i32"}, embedding]
    depth = draw.randint(1, 2)
    layers += [{"type": "lstm", "units": draw.choice(UNITS), "return_sequences": i < depth - 1} for i in range(depth)]
    return [*layers, head(draw)]


def description(draw: random.Random) -> dict[str, Any]:
    drawn = image_layers(draw) if draw.random() < 0.6 else sequence_layers(draw)
    layers = [{"name": f"{layer['type']}_{i}", **layer} for i, layer in enumerate(drawn)]
    loss = "sparse_categorical_crossentropy" if layers[-1]["type"] == "dense" else "mse"
    outputs = [{"name": layers[-1]["name"], "loss": loss, "weight": 1.0}]
    return {"wick": 1, "layers": layers, "outputs": outputs, "optimizer": {"type": "adam"}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=10)
    parser.add_argument("--most-rows", type=int, default=1000, help="batch sizes are spread by ratio from 1 to this")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for number in range(args.count):
        draw = random.Random(f"{args.seed}/{number}")
        path = args.folder / f"drawn_{args.seed}_{number}.json"
        path.write_text(json.dumps(description(draw), indent=1))
        print(f"{path}:{round(math.exp(draw.uniform(0, math.log(args.most_rows))))}")


if __name__ == "__main__":
    main()
