#!/usr/bin/env python3
"""Times InceptionV3 on one image in wick, PyTorch and JAX in one run, and prints a Markdown table.

Run it with a Python that has Keras, PyTorch and JAX. All get the same float32 weights, and their scores must agree.
A time is the median for one prediction, from pixels on the host to scores on the host. Each measurement is a process
of its own. PyTorch gets its batch norms folded into the convolutions, and JAX gets its weights as constants.
"""

import argparse
import importlib
import json
import math
import os
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import load_file

from compare import speed_ratio, table_row

ROOT = Path(__file__).resolve().parent.parent
MODES = ("torch-eager", "torch-graph", "torch-compile", "jax-jit")
WARM_UP, CALLS, SIDE = 5, 40, 299
PIXELS = np.random.default_rng(0).integers(256, size=(SIDE, SIDE, 3), dtype=np.uint8)

Array = NDArray[Any]
Predict = Callable[[Array], Array]


def exchange() -> ModuleType:
    os.environ["KERAS_BACKEND"] = "jax"
    sys.path.append(str(ROOT / "tools"))
    return importlib.import_module("keras_exchange")


def write_model(path: Path) -> None:
    """He's scale keeps the activations alive. The model ends at the logits, which show a difference best."""
    import jax

    jax.config.update("jax_platforms", "cpu")  # This process must not take the card from those that it times.
    script, draw = exchange(), np.random.default_rng(0)
    model = script.application("InceptionV3")(weights=None, classifier_activation=None)
    for weight in model.weights:
        if weight.name == "kernel":
            weight.assign(draw.normal(0, (2 / math.prod(weight.shape[:-1])) ** 0.5, weight.shape))
    script.save_wick(model, path, texts={"scaling": script.scaling_text("InceptionV3")})


def write_bitmap(path: Path) -> None:
    rows = b"".join(row.tobytes() + bytes(-3 * SIDE % 4) for row in PIXELS[::-1, :, ::-1])
    path.write_bytes(struct.pack("<2sI4xIIiiHH24x", b"BM", 54 + len(rows), 54, 40, SIDE, SIDE, 1, 24) + rows)


def jax_predictor(path: Path, device: str) -> Predict:
    import jax

    jax.config.update("jax_default_device", jax.devices(device)[0])
    model = exchange().load_wick(path)
    forward = jax.jit(lambda x: model(x, training=False))
    return lambda x: np.asarray(forward(x))


def torch_step(spec: dict[str, Any], weights: dict[str, Any]) -> Callable[..., Any]:
    """One of InceptionV3's layers. Its `same` windows are odd and have no stride, so their padding is even."""
    import torch
    from torch.nn import functional

    name, window, stride = spec["name"], spec.get("kernel") or spec.get("window"), spec.get("stride")
    padding = [k // 2 for k in window or ()] if spec.get("padding") == "same" else 0
    kernel, bias = weights.get(f"{name}/kernel"), weights.get(f"{name}/bias")
    steps: dict[str, Callable[..., Any]] = {
        "conv2d": lambda x: functional.conv2d(x, kernel, bias, stride, padding),
        "batch_norm": lambda x: x,
        "activation": torch.relu_,
        "max_pool2d": lambda x: functional.max_pool2d(x, window, stride, padding),
        "avg_pool2d": lambda x: functional.avg_pool2d(x, window, stride, padding, count_include_pad=False),
        "concat": lambda *xs: torch.cat(xs, 1),
        "global_avg_pool2d": lambda x: x.mean((2, 3)),
        "dense": lambda x: torch.addmm(bias, x, kernel),
    }
    return steps[spec["type"]]


def torch_network(path: Path, where: str) -> Callable[..., Any]:
    import torch

    with safe_open(path, "numpy") as file:
        first, *specs = json.loads(file.metadata()["wick"])["layers"]
    weights = {name: torch.tensor(value, device=where) for name, value in load_file(path).items()}
    for norm in (spec for spec in specs if spec["type"] == "batch_norm"):
        conv, name = norm["inputs"][0], norm["name"]
        scale = (weights[f"{name}/moving_variance"] + norm["epsilon"]).rsqrt()
        kernel = (weights[f"{conv}/kernel"] * scale).permute(3, 2, 0, 1)
        weights[f"{conv}/kernel"] = kernel.contiguous(memory_format=torch.channels_last)
        weights[f"{conv}/bias"] = weights[f"{name}/beta"] - weights[f"{name}/moving_mean"] * scale

    # A traced graph is straight-line code that frees each tensor after its last use.
    def forward(x: torch.Tensor) -> torch.Tensor:
        values = {first["name"]: x.permute(0, 3, 1, 2)}
        for spec in specs:
            values[spec["name"]] = torch_step(spec, weights)(*(values[name] for name in spec["inputs"]))
        return values[specs[-1]["name"]]

    network: Callable[..., Any] = torch.fx.symbolic_trace(forward)
    return network


def torch_predictor(path: Path, device: str, mode: str) -> Predict:
    os.environ["TORCHINDUCTOR_FREEZING"] = "1"
    import torch

    from peer_torch import as_cuda_graph

    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    where = "cuda" if device == "gpu" else "cpu"
    network = torch_network(path, where)
    forward = torch.compile(network, dynamic=False) if mode == "torch-compile" else network
    image, scores = torch.zeros(1, SIDE, SIDE, 3, device=where), torch.zeros(1, 1000, device=where)

    def step() -> None:
        scores.copy_(forward(image))

    run = as_cuda_graph(step) if device == "gpu" and mode != "torch-eager" else step

    def predict(x: Array) -> Array:
        image.copy_(torch.from_numpy(x))
        run()
        return np.asarray(scores.cpu())

    return predict


def time_peer(path: Path, device: str, mode: str) -> None:
    """Prints the lines that `wick-classify --json` would, as far as they are needed here."""
    predict = jax_predictor(path, device) if mode == "jax-jit" else torch_predictor(path, device, mode)
    x = (PIXELS[None] / 127.5 - 1).astype(np.float32)
    for _ in range(WARM_UP + CALLS):
        start = time.perf_counter()
        scores = predict(x)
        predict_us = (time.perf_counter() - start) * 1e6
        print(
            json.dumps({"predict_us": predict_us, "top": [{"score": s} for s in np.sort(scores[0])[:-6:-1].tolist()]})
        )


def measure(name: str, command: list[object]) -> dict[str, Any] | None:
    """The last line that the command prints, with the median time."""
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(f"{name} failed:", *result.stderr.splitlines()[-3:], sep="\n  ", file=sys.stderr)
        return None
    lines: list[dict[str, Any]] = [json.loads(line) for line in result.stdout.splitlines()[-CALLS:]]
    return lines[-1] | {"predict_us": statistics.median(line["predict_us"] for line in lines)}


def report(results: dict[str, dict[str, Any] | None], device: str, weight_bytes: int) -> bool:
    times = {name: result and result["predict_us"] / 1000 for name, result in results.items()}
    ratio, wick = speed_ratio({name: ms or None for name, ms in times.items()}), results["wick"]
    cells = [f"{ms:.2f}" if ms else "failed" for ms in times.values()]
    memory = f"{(wick['pool_bytes'] - weight_bytes) / 2**20:.1f} MiB" if wick else ""
    print(table_row([f"ms an image, {device}", *times, "best peer / wick", "wick's memory beside the weights"]))
    print(table_row(["---"] + ["---:"] * (len(times) + 2)))
    print(table_row(["InceptionV3", *cells, f"{ratio:.2f}x" if ratio else "", memory]))

    scores = {name: [guess["score"] for guess in result["top"]] for name, result in results.items() if result}
    tolerance = 2e-2 if device == "gpu" else 1e-4  # A GPU may round factors to 10 bits.
    agree = all(np.allclose(top, next(iter(scores.values())), rtol=tolerance) for top in scores.values())
    if not agree:
        print("the five best scores differ:", scores, file=sys.stderr)
    return agree and all(results.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", choices=["gpu", "cpu"], default="gpu")
    parser.add_argument("--modes", metavar="MODE[,MODE...]", help=f"the peers to time, of {', '.join(MODES)}")
    parser.add_argument("--classify", type=Path, default=ROOT / "build/bin/wick-classify", help="that program")
    parser.add_argument("--peer", nargs=2, metavar=("MODE", "MODEL"), help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.peer:
        time_peer(Path(args.peer[1]), args.device, args.peer[0])
        return 0
    modes = args.modes.split(",") if args.modes else [m for m in MODES if args.device == "gpu" or m != "torch-graph"]
    if unknown := set(modes) - set(MODES):
        parser.error(f"there is no mode {', '.join(sorted(unknown))}")
    if not args.classify.is_file():
        parser.error(f"there is no {args.classify}; run `./run build`, or name the program with --classify")

    with tempfile.TemporaryDirectory() as folder:
        model, image = Path(folder, "model.safetensors"), Path(folder, "image.bmp")
        write_model(model)
        write_bitmap(image)
        commands = {"wick": [args.classify.resolve(), "--json", model, *[image] * (WARM_UP + CALLS)]}
        commands |= {mode: [sys.executable, __file__, "--peer", mode, model] for mode in modes}
        results = {name: measure(name, [*command, "--device", args.device]) for name, command in commands.items()}
        return 0 if report(results, args.device, sum(value.nbytes for value in load_file(model).values())) else 1


if __name__ == "__main__":
    sys.exit(main())
