"""Time every feature beside its peers, and print the figures as Markdown tables.

python benchmarks/run.py [PART ...] [--peers PYTHON] [--data FOLDER] [--device cuda]
"""

import argparse
import importlib
import os
from pathlib import Path

os.environ["FLWR_TELEMETRY_ENABLED"] = "0"  # read when Flower is imported

from timing import machine

PARTS = ["features", "summaries", "scoring", "rows", "bagged_rows", "interfaces", "tables", "ledger"]
CUDA_PARTS = ["features", "card"]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"of {PARTS}, or on a card {CUDA_PARTS}; by default all"
    )
    parser.add_argument("--peers", type=Path, help="the Python of the environment that peer_timings.py describes")
    parser.add_argument("--data", type=Path, help="the folder of public data sets; without it, those cases are skipped")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    options = parser.parse_args()
    if options.device == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    print(machine())
    for part in options.parts or (PARTS if options.device == "cpu" else CUDA_PARTS):
        importlib.import_module(part).run(options)
