"""Compares what the monitor saw of loop.py with PyTorch's own figures.

Usage: compare.py DEVICE FIGURES REPORT
"""

import json
import pathlib
import sys


def main() -> None:
    device = sys.argv[1]
    figures, report = (json.loads(pathlib.Path(path).read_text()) for path in sys.argv[2:])
    pools = {pool["name"]: pool for pool in report["pools"]}
    pool = pools["local" if device == "cpu" else "cuda0"]
    refusal = pool["out_of_memory"]
    held = sum(holder["bytes"] for holder in refusal["holders"])
    comparisons = {
        "PyTorch's profiler": (figures["profiled"], [-(1 << 20), 1 << 20]),
        "refused": (refusal["wanted_bytes"], figures["refused"]),
        "in use when refused": (held, figures.get("in_use", figures["kept"])),
        "holders without a stack": (sum(not it.get("stack") for it in refusal["holders"]), 0),
        "unmatched frees": (report["anomalies"]["unmatched_frees"], 0),
    }
    if device != "cpu":
        comparisons["peak"] = (pool["peak_bytes"], figures["peak"])
        reserved = held + refusal["device"]["cached_bytes"]
        comparisons["in use and cached"] = (reserved, figures["reserved"])
    for name, (found, expected) in comparisons.items():
        print(f"{'ok' if found == expected else 'WRONG'}: {name}: {found}, expected {expected}")
    sys.exit(any(found != expected for found, expected in comparisons.values()))


main()
