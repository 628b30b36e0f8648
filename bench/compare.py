#!/usr/bin/env python3
"""Times wick and every peer on the same workloads in one run, and prints a Markdown table of microseconds a step.

Run it with a Python that has PyTorch and JAX. Each measurement is a process of its own, and they run one at a time.
One that fails shows as "failed" and makes the exit status 1.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from peers import MODES

HERE = Path(__file__).resolve().parent


def measure(name: str, command: list[str], workload: str, device: str) -> float | None:
    result = subprocess.run([*command, workload, "--device", device], capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(f"{name} failed on {workload}:", *result.stderr.splitlines()[-3:], sep="\n  ", file=sys.stderr)
        return None
    line = result.stdout.splitlines()[-1]
    print(line, file=sys.stderr)
    return float(json.loads(line)["step_us"])


def table_row(cells: list[str]) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def result_row(workload: str, times: dict[str, float | None]) -> str:
    wick, peers = times["wick"], [time for name, time in times.items() if name != "wick" and time]
    ratio = f"{min(peers) / wick:.2f}x" if wick and peers else ""
    return table_row([Path(workload).name, *(f"{time:.0f}" if time else "failed" for time in times.values()), ratio])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="+", metavar="MODEL.json:BATCH")
    parser.add_argument("--device", choices=["gpu", "cpu"], default="gpu")
    parser.add_argument("--modes", metavar="MODE[,MODE...]", help="the peers to time; by default all")
    parser.add_argument("--wick", type=Path, default=HERE.parent / "build/bin/wick", help="the wick command")
    args = parser.parse_args()
    if not args.wick.is_file():
        parser.error(f"there is no {args.wick}; run `./run build`, or name the command with --wick")

    # On the CPU there is no graph to capture, so torch-graph would be torch-eager again.
    every_mode = [mode for mode in MODES if args.device == "gpu" or mode != "torch-graph"]
    commands = {"wick": [str(args.wick.resolve()), "bench", "--json"]}
    for mode in args.modes.split(",") if args.modes else every_mode:
        commands[mode] = [sys.executable, str(HERE / "peers.py"), mode]

    results = {
        workload: {name: measure(name, command, workload, args.device) for name, command in commands.items()}
        for workload in args.workloads
    }
    print(table_row([f"µs a step, {args.device}", *commands, "best peer / wick"]))
    print(table_row(["---"] + ["---:"] * (len(commands) + 1)))
    for workload, times in results.items():
        print(result_row(workload, times))
    return 0 if all(all(times.values()) for times in results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
