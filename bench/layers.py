"""Times single layers, forward and back, in wick and in PyTorch on the CPU, on a small and a large input.

    python bench/layers.py [LAYER...]

wick's time is that of the layer's own ops in `wick bench --profile`. PyTorch's is that of the layer's forward and
backward calls, in whichever of its two memory formats is faster.
"""

import argparse
import json
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

Make = Callable[[int], Callable[..., torch.Tensor]]
SIZES = {"small": (32, 14, 16), "large": (32, 56, 64)}  # rows, height and width, channels


@dataclass
class Case:
    spec: Callable[[int], dict[str, Any]]  # wick's layer and PyTorch's, for a number of channels
    make: Make
    inputs: int = 1
    rank: int = 3
    channels_last: bool = False  # PyTorch's layer works on the last axis


def plain(kind: str, **options: object) -> Callable[[int], dict[str, Any]]:
    return lambda _: {"type": kind, **options}


def grouped(groups: Callable[[int], int]) -> Case:
    return Case(
        lambda c: {"type": "conv2d", "filters": c, "kernel": 3, "padding": "same", "groups": groups(c)},
        lambda c: nn.Conv2d(c, c, 3, padding=1, groups=groups(c)),
    )


CASES = {
    "add": Case(plain("add"), lambda _: torch.add, inputs=2),
    "multiply": Case(plain("multiply"), lambda _: torch.mul, inputs=2),
    "max_pool2d": Case(plain("max_pool2d", window=2), lambda _: nn.MaxPool2d(2)),
    "avg_pool2d": Case(
        plain("avg_pool2d", window=3, stride=1, padding="same"),
        lambda _: nn.AvgPool2d(3, 1, 1, count_include_pad=False),
    ),
    "global_avg_pool2d": Case(plain("global_avg_pool2d"), lambda _: nn.AdaptiveAvgPool2d(1)),
    "upsample2d": Case(plain("upsample2d"), lambda _: nn.Upsample(scale_factor=2)),
    "zero_pad2d": Case(plain("zero_pad2d", padding=1), lambda _: nn.ZeroPad2d(1)),
    "batch_norm": Case(plain("batch_norm"), nn.BatchNorm2d),
    "frozen_batch_norm": Case(
        plain("batch_norm", frozen=True), lambda c: nn.BatchNorm2d(c).eval().requires_grad_(False)
    ),
    "layer_norm": Case(plain("layer_norm"), nn.LayerNorm, channels_last=True),
    "dropout": Case(plain("dropout", rate=0.3), lambda _: nn.Dropout(0.3)),
    "gaussian_noise": Case(
        plain("gaussian_noise", stddev=0.3), lambda _: lambda x: x.add(torch.randn_like(x), alpha=0.3)
    ),
    "grouped": grouped(lambda _: 4),
    "depthwise": grouped(lambda c: c),
    "conv1d": Case(
        lambda c: {"type": "conv1d", "filters": c, "kernel": 5, "padding": "causal"},
        lambda c: nn.Sequential(nn.ZeroPad1d((4, 0)), nn.Conv1d(c, c, 5)),
        rank=2,
    ),
}


def time_wick(wick: Path, case: Case, rows: int, shape: list[int]) -> float:
    """A parameter is added to each input, so that the layer's inputs need gradients."""
    layers: list[dict[str, Any]] = [{"name": "x", "type": "input", "shape": shape}]
    for i in range(case.inputs):
        layers.append({"name": f"p{i}", "type": "parameter", "shape": shape})
        layers.append({"name": f"in{i}", "type": "add", "inputs": ["x", f"p{i}"]})
    layers.append({"name": "timed", "inputs": [f"in{i}" for i in range(case.inputs)], **case.spec(shape[-1])})
    layers.append({"name": "y", "type": "flatten"})
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump({"wick": 1, "layers": layers, "outputs": [{"name": "y", "loss": "mean"}]}, file)
        file.flush()
        command = [str(wick), "bench", "--device", "cpu", "--profile", f"{file.name}:{rows}"]
        lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    return sum(float(words[1]) for words in map(str.split, lines) if words[3:4] == ["timed"])


def time_calls(step: Callable[[], object]) -> float:
    """The mean in µs, over the best of three tenths of a second."""
    step()
    means = []
    for _ in range(3):
        began, calls = time.perf_counter(), 0
        while time.perf_counter() - began < 0.1:
            step()
            calls += 1
        means.append((time.perf_counter() - began) / calls * 1e6)
    return min(means)


def time_torch(case: Case, rows: int, shape: list[int], contiguous: bool) -> float:
    inputs = [torch.randn(rows, *shape) for _ in range(case.inputs)]
    if not case.channels_last:
        inputs = [x.movedim(-1, 1).contiguous() if contiguous else x.movedim(-1, 1) for x in inputs]
    layer = case.make(shape[-1])
    wanted = [x.requires_grad_() for x in inputs]
    if isinstance(layer, nn.Module):
        wanted += [weight for weight in layer.parameters() if weight.requires_grad]
    gradient = torch.randn_like(layer(*inputs))
    return time_calls(lambda: torch.autograd.grad(layer(*inputs), wanted, gradient))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("layers", nargs="*", metavar="LAYER", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--wick", type=Path, default=Path(__file__).parent.parent / "build/bin/wick")
    arguments = parser.parse_args()
    print("| layer | " + " | ".join(f"{size}: wick µs | PyTorch / wick" for size in SIZES) + " |")
    print("| --- |" + " ---: | ---: |" * len(SIZES))
    for name in arguments.layers:
        case, cells = CASES[name], []
        for rows, side, channels in SIZES.values():
            shape = [side, side, channels] if case.rank == 3 else [side * side, channels]
            ours = time_wick(arguments.wick, case, rows, shape)
            theirs = min(time_torch(case, rows, shape, contiguous) for contiguous in (False, True))
            cells += [f"{ours:,.0f}", f"{theirs / ours:.1f}x"]
        print(f"| `{name}` | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
