#!/usr/bin/env python3
"""Times wick and every peer on the same workloads in one run, and prints a Markdown table of microseconds a step.

Run it with a Python that has PyTorch and JAX. Each measurement is a process of its own, and they run one at a time.
One that fails shows as "failed" and makes the exit status 1. One that passes --patience shows as "too slow".
"""

import argparse
import json
import math
import subprocess
import sys
from pathlib import Path

from chart import chart
from peers import MODES

HERE = Path(__file__).resolve().parent


def measure(name: str, command: list[str], patience: float | None) -> float | None:
    try:
        result = subprocess.run(command, capture_output=True, text=True, check=False, timeout=patience)
    except subprocess.TimeoutExpired:
        return math.inf
    if result.returncode != 0:
        print(f"{name} failed on {command[-1]}:", *result.stderr.splitlines()[-3:], sep="\n  ", file=sys.stderr)
        return None
    line = result.stdout.splitlines()[-1]
    print(line, file=sys.stderr)
    return float(json.loads(line)["step_us"])


def table_row(cells: list[str]) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def speed_ratio(times: dict[str, float | None]) -> float | None:
    """The best peer's time over wick's."""
    finished = {name: time for name, time in times.items() if time and math.isfinite(time)}
    wick = finished.pop("wick", None)
    return min(finished.values()) / wick if wick and finished else None


def workload_name(workload: str) -> str:
    return Path(workload).name.replace(".json:", ":")


def result_row(workload: str, times: dict[str, float | None]) -> str:
    cells = ["failed" if not time else f"{time:.0f}" if math.isfinite(time) else "too slow" for time in times.values()]
    ratio = speed_ratio(times)
    return table_row([workload_name(workload), *cells, f"{ratio:.2f}x" if ratio else ""])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="+", metavar="MODEL.json:BATCH")
    parser.add_argument("--device", choices=["gpu", "cpu"], default="gpu")
    parser.add_argument("--modes", metavar="MODE[,MODE...]", help="the peers to time; by default all")
    parser.add_argument("--patience", type=float, metavar="SECONDS", help="the most to wait for one measurement")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="draw the ratios too")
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
        workload: {
            name: measure(name, [*command, "--device", args.device, workload], args.patience)
            for name, command in commands.items()
        }
        for workload in args.workloads
    }
    print(table_row([f"µs a step, {args.device}", *commands, "best peer / wick"]))
    print(table_row(["---"] + ["---:"] * (len(commands) + 1)))
    for workload, times in results.items():
        print(result_row(workload, times))
    if args.chart:
        ratios = {workload_name(name): ratio for name, times in results.items() if (ratio := speed_ratio(times))}
        args.chart.write_text(chart(f"wick's training speed on the {args.device.upper()}", ratios))
    return 0 if all(all(times.values()) for times in results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
