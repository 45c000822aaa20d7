"""Runs a script under torch.profiler, and prints how often each kernel ran."""

import collections
import json
import runpy
import sys
import tempfile

from torch.profiler import ProfilerActivity, profile


def main() -> None:
    sys.argv.pop(0)
    with profile(activities=[ProfilerActivity.CUDA]) as profiler:
        runpy.run_path(sys.argv[0])
    with tempfile.NamedTemporaryFile(suffix=".json") as trace:
        profiler.export_chrome_trace(trace.name)
        with open(trace.name, encoding="utf-8") as written:
            events = json.load(written)["traceEvents"]
    kernels = (event["name"] for event in events if event.get("cat") == "kernel")
    print(json.dumps(collections.Counter(kernels)))


main()
