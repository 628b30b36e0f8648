#!/usr/bin/env python3
"""Times one training step of a wick model description in PyTorch or JAX.

A step gathers a shuffled batch from data already on the device, then runs the forward pass, the losses, the backward
pass and the optimizer. Tensors are float32 and the peers may use TF32. Each result is one JSON line; `step_us` is the
median of five timed spans. Give one framework's modes per process.

  torch-eager    the usual loop, cudnn.benchmark, a fused optimizer where one exists
  torch-graph    the whole step replayed as one CUDA graph, the better of two layouts
  torch-compile  torch.compile, inside a CUDA graph on a GPU
  jax-jit        one jitted step per call
  jax-scan       fifty steps per call under lax.scan, or as few as two if they are slow
"""

import argparse
import importlib
import json

from workload import Workload

MODES = ("torch-eager", "torch-graph", "torch-compile", "jax-jit", "jax-scan")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("modes", metavar="MODE[,MODE...]", type=lambda text: text.split(","))
    parser.add_argument("workloads", nargs="+", metavar="MODEL.json:BATCH", type=Workload)
    parser.add_argument("--device", choices=["gpu", "cpu"], default="gpu")
    args = parser.parse_args()
    if unknown := set(args.modes) - set(MODES):
        parser.error(f"there is no mode {', '.join(sorted(unknown))}")

    for work in args.workloads:
        for mode in args.modes:
            peer = importlib.import_module("peer_" + mode.split("-")[0])  # only the framework that is asked for
            step_us = round(peer.step_us(work, mode, args.device), 1)
            row = {"model": work.name, "batch": work.batch, "device": args.device, "mode": mode, "step_us": step_us}
            print(json.dumps(row | {"version": peer.VERSION}), flush=True)


if __name__ == "__main__":
    main()
