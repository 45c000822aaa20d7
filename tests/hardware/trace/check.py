"""Checks CUDA tracing on a real GPU. Arguments name the checks to run; the default is all."""

import glob
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

HERE = Path(__file__).resolve().parent
MIB = 1 << 20
ROUNDS = int(os.environ.get("ROUNDS", "5"))

Json = dict[str, Any]
Findings = Iterator[tuple[bool, str]]


class Run(NamedTuple):
    printed: Json
    stderr: str
    report: Json

    def kernels(self) -> dict[str, int]:
        rows = self.report["kernels"]
        return {row["name"]: row["count"] for row in rows if not row["name"].startswith("[")}

    def anomalies(self) -> dict[str, int]:
        return {name: count for name, count in self.report["anomalies"].items() if count}

    def pool(self) -> Json:
        return next(pool for pool in self.report["pools"] if pool["name"] == "cuda0/driver")


def execute(command: list[str], **settings: str) -> subprocess.CompletedProcess[str]:
    environment = os.environ | settings
    done = subprocess.run(command, env=environment, cwd=HERE, capture_output=True, text=True, timeout=120)
    if done.returncode:
        raise RuntimeError(f"{command} gave {done.returncode}: {done.stderr[-1500:]}")
    return done


def run(*command: str, **settings: str) -> Run:
    done = execute(list(command), **settings)
    printed = [line for line in done.stdout.splitlines() if line.startswith("{")]
    return Run(json.loads(printed[-1]), done.stderr, {})


def recorded(flags: list[str], *command: str, **settings: str) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        file = f"{folder}/run.rec"
        done = run("bin/accmon", "run", *flags, "-o", file, "--", *command, **settings)
        report = execute(["bin/accmon", "report", file, "--format", "json"]).stdout
        return done._replace(report=json.loads(report))


def traced(*command: str, **settings: str) -> Run:
    return recorded(["--cuda"], *command, **settings)


def outside_the_allocator(*arguments: str) -> Counter[str]:
    """What other libraries than PyTorch's allocator take, by an independent CUPTI client."""
    sources = run(sys.executable, "train.py", *arguments, CUDA_INJECTION64_PATH=f"{HERE}/allocation_sources.so")
    taken: Counter[str] = Counter()
    for size, file in re.findall(r"^allocated (\d+) (.*)$", sources.stderr, re.MULTILINE):
        taken[Path(file).name] += int(size)
    del taken["libc10_cuda.so"]
    return taken


def peak_against_pytorch(ours: Run, others: Counter[str]) -> tuple[bool, str]:
    peak, reserved = ours.pool()["peak_bytes"], ours.printed["reserved_peak"]
    statics = sum(held["bytes"] for held in ours.pool()["at_peak"] if held["label"] == "static variables")
    rest = peak - reserved - statics - others.total()
    parts = f"reserved peak {reserved:,} + static variables {statics:,} + {dict(others)}"
    return rest == 0, f"driver peak {peak:,} = {parts} + {rest:,} unexplained"


def by_start_of_name(counts: dict[str, int]) -> Counter[str]:
    """We cut the longest names."""
    merged: Counter[str] = Counter()
    for name, count in counts.items():
        merged[name[:4000]] += count
    return merged


def against_profiler(*arguments: str) -> Findings:
    with ThreadPoolExecutor() as threads:
        profiled = threads.submit(run, sys.executable, "under_profiler.py", "train.py", *arguments)
        others = threads.submit(outside_the_allocator, *arguments)
        ours = traced(sys.executable, "train.py", *arguments)
    counts, theirs = by_start_of_name(ours.kernels()), by_start_of_name(profiled.result().printed)
    differing = [(name[:40], len(name), name[-60:], n) for name, n in counts.items() ^ theirs.items()]
    text = f"{counts.total()} launches of {len(counts)} kernels; torch.profiler {theirs.total()} of {len(theirs)}"
    yield bool(theirs) and not differing, f"{text} {differing or ''}"
    yield peak_against_pytorch(ours, others.result())
    launches = [graph["launches"] for graph in ours.report["graphs"]]
    yield launches == [ours.printed["steps"]] * len(arguments), f"launches of each graph: {launches}"
    moved = any(ours.report["counters"].values())
    yield not ours.anomalies() and not moved, f"anomalies {ours.anomalies()}, counters moved: {moved}"


def pytorch() -> Findings:
    return against_profiler()


def pytorch_graphs() -> Findings:
    return against_profiler("graphs")


def pytorch_allocators() -> Findings:
    settings = ["expandable_segments:True", "backend:cudaMallocAsync"]
    with ThreadPoolExecutor() as threads:
        runs = [threads.submit(traced, sys.executable, "train.py", PYTORCH_CUDA_ALLOC_CONF=s) for s in settings]
        others = outside_the_allocator()
    for setting, ours in zip(settings, runs, strict=True):
        agrees, text = peak_against_pytorch(ours.result(), others)
        yield agrees, f"{setting}: {text}"


def beside_profiler() -> Findings:
    both = traced(sys.executable, "under_profiler.py", "train.py")
    ours, theirs = sum(both.kernels().values()), sum(both.printed.values())
    said = "another profiler holds CUPTI" in both.stderr
    yield ours > 0 or (said and theirs > 0), f"we saw {ours}, torch.profiler {theirs}, we gave way: {said}"


def graph_rounds() -> Findings:
    ours = traced("./workloads", "graph_rounds")
    graphs = sorted(ours.report["graphs"], key=lambda graph: graph["id"])
    seen = [(graph["launches"], [(k["name"], k["count"]) for k in graph["kernels"]]) for graph in graphs]
    made = [(r % 3 + 1, [(f"void empty<{r % 2}>()", (r % 3 + 1) * (r % 5 + 1))]) for r in range(2000)]
    yield seen == made and not ours.anomalies(), f"{len(graphs)} graphs, each with its kernels and launches"
    reused = sum(graph["id"] >= 1 << 32 for graph in graphs)
    ids = f"ids ran from {graphs[0]['id']} to {graphs[-1]['id']}, and {reused} failed to rise"
    yield len(graphs) == 2000, f"{ids}; {ours.printed['handles']} distinct handles"


def device_memory(holders: list[Json]) -> int:
    """Plain blocks are named after their stacks, and all other kinds after themselves."""
    kinds = ("static variables", "arrays", "managed memory", "virtual memory", "graph memory", "memory pool")
    return sum(held["bytes"] for held in holders if not held["label"].startswith(kinds))


def memory() -> Findings:
    plain = traced("./workloads", "plain_memory")
    seen = tuple(device_memory(plain.pool()[moment]) for moment in ["at_peak", "at_exit"])
    yield seen == (64 * MIB, 8 * MIB) and not plain.anomalies(), f"peak and left {seen}"
    kinds = traced("./workloads", "other_memory")
    left = kinds.pool()["at_exit"]
    statics = sum(held["bytes"] for held in left) - device_memory(left)
    freed = statics == 0 and device_memory(left) == 8 * MIB and kinds.pool()["total_bytes"] == 15 * MIB
    yield (
        freed,
        f"managed memory, arrays and statics: {kinds.pool()['total_bytes']:,} taken, left {kinds.pool()['at_exit']}",
    )
    pooled = traced("./workloads", "pooled_memory")
    moments = {"peak": pooled.pool()["at_peak"], "left": pooled.pool()["at_exit"]}
    pool = {moment: sum(held["bytes"] for held in holders) for moment, holders in moments.items()}
    yield pool == pooled.printed, f"a stream-ordered pool: {pool}; CUDA says {pooled.printed}"


def mixed_frees() -> Findings:
    mixed = traced("./workloads", "mixed_frees")
    left = device_memory(mixed.pool()["at_exit"])
    yield left == 8 * MIB and not mixed.anomalies(), f"left {left:,}"


def graph_memory() -> Findings:
    ours = traced("./workloads", "graph_memory")
    held = {holder["label"]: holder["bytes"] for holder in ours.pool()["at_peak"]}
    ran = ours.kernels() == {"void empty<0>()": 3} and not ours.anomalies()
    yield ran and held.get("graph memory", 0) >= 100 * MIB, f"a graph that allocates 100 MiB: {held}"


def sudden_end() -> Findings:
    ours = traced("./workloads", "sudden_end")
    held: Counter[str] = Counter()
    for holder in ours.pool()["at_exit"]:
        held[holder["label"]] += holder["bytes"]
    yield held == ours.printed, f"the report has {dict(held)}, and the program took {ours.printed}"
    stacks = [[frame["function"] or "" for frame in it.get("stack") or []] for it in ours.pool()["at_exit"]]
    yield all(any("sudden_end" in name for name in stack) for stack in stacks), "each has its caller"


def fill_and_abort() -> Findings:
    with tempfile.TemporaryDirectory() as folder:
        command = ["bin/accmon", "run", "--cuda", "-o", f"{folder}/run.rec", "--", "./fill"]
        done = subprocess.run(command, cwd=HERE, capture_output=True, text=True, timeout=120, check=False)
        report = execute(["bin/accmon", "report", f"{folder}/run.rec", "--format", "json"]).stdout

    ours = Run(json.loads(done.stdout), done.stderr, json.loads(report))
    taken, live = ours.printed["weights"] + ours.printed["batches"], ours.pool()["live_bytes"]
    yield live == taken and not ours.report["complete"], f"the program took {taken:,}, and its report has {live:,}"
    yield "out of memory in cuda0/driver" in ours.stderr, "the failed call gave the out-of-memory report"
    held = [(it["bytes"], (it["site"] or {}).get("line"), it["label"]) for it in ours.pool()["at_exit"]]
    is_named = [size for size, _, _ in held] == [ours.printed["batches"], ours.printed["weights"]]
    yield is_named and held[0][1] == ours.printed["line"], f"the guilty line is {ours.printed['line']}: {held}"


def labels() -> Findings:
    ours = traced("./linked", "labels")
    rows = ours.report["labelled_kernels"] + ours.report["copies"]
    seen = sorted((row["name"], row["label"], row["count"]) for row in rows)
    wanted = [("[copy host to device]", "solve", 1), ("[fill]", "solve", 1), ("void empty<1>()", "solve", 3)]
    yield seen == wanted and ours.kernels()["void empty<0>()"] == 3, f"{seen}"


def exits() -> Findings:
    expected = {"spin(unsigned long long)": 10, "void empty<0>()": 1}
    for how, ours in [
        ("injected", traced("./workloads", "exit_while_running")),
        ("linked", recorded([], "./linked", "exit_while_running", ACCMON_CUDA="1")),
        ("linked and injected", traced("./linked", "exit_while_running")),
    ]:
        whole = ours.kernels() == expected and not ours.anomalies() and "two copies" not in ours.stderr
        yield whole, f"{how}: {ours.kernels()} {ours.anomalies()}"
    stuck = traced("./workloads", "exit_while_stuck")
    counted = stuck.kernels() == {"void empty<0>()": 1} and stuck.anomalies() == {"lost_gpu_timings": 1}
    yield counted, f"a kernel that outlasts the exit: {stuck.kernels()} {stuck.anomalies()}"


def linked() -> Findings:
    scoped = recorded([], "./linked", "scoped")
    only_inside = scoped.kernels() == {"void empty<1>()": 6} and scoped.printed["launches"] == 6
    yield only_inside, f"started and stopped twice: {scoped.kernels()} {scoped.printed}"
    forked = recorded([], "./linked", "fork_first", ACCMON_CUDA="1")
    yield forked.kernels() == {"void empty<0>()": 100000}, f"a fork before CUDA starts: {forked.kernels()}"


def steady() -> Findings:
    behind = run("./linked", "steady", ACCMON_CUDA="1").printed["most_behind_ms"]
    yield behind < 1000, f"a live view of a busy device was at most {behind} ms behind"


def whole_graphs() -> Findings:
    bare, nodes = run("./workloads", "large_graph"), traced("./workloads", "large_graph")
    yield nodes.kernels()["void empty<0>()"] == 100_000, f"each node: {nodes.printed['us']:.1f} us a launch"
    for how, whole in [
        ("injected", traced("./workloads", "large_graph", ACCMON_CUDA="whole-graphs")),
        ("linked", recorded([], "./linked", "large_graph", ACCMON_CUDA="whole-graphs")),
    ]:
        launches = [graph["launches"] for graph in whole.report["graphs"]]
        text = f"whole, {how}: {whole.printed['us']:.1f} us (bare {bare.printed['us']:.1f}), launches {launches}"
        yield launches == [1000] and whole.kernels() == {"void empty<1>()": 1}, text


def under_nsys(*command: str, **settings: str) -> Run:
    bundled = glob.glob("/opt/nvidia/nsight-*/*/**/target-linux-*/nsys", recursive=True)
    nsys = shutil.which("nsys") or next(iter(bundled), "nsys")
    with tempfile.TemporaryDirectory() as folder:
        least = ["--trace=cuda", "--sample=none", "--cpuctxsw=none", f"--output={folder}/run"]
        # nsys fails after the run if it cannot make its report, which is not needed here.
        return run("sh", "-c", '"$@" || true', "sh", nsys, "profile", *least, *command, **settings)


def beside_nsys() -> Findings:
    with tempfile.NamedTemporaryFile() as snapshot:
        under_nsys("./linked", "exit_while_running", ACCMON_CUDA="1", ACCMON_JSON=snapshot.name)
        causes = [missing["cause"] for missing in json.loads(Path(snapshot.name).read_bytes())["unavailable"]]
    yield any("another profiler" in cause for cause in causes), f"the program ran on: {causes}"


def cost() -> Findings:
    command = ["./workloads", "million_launches"]
    minimal_times, our_times, all_arrived = [], [], True
    for _ in range(ROUNDS):
        minimal = run(*command, CUDA_INJECTION64_PATH=f"{HERE}/minimal_client.so")
        ours = traced(*command)
        minimal_times.append(round(minimal.printed["us"], 2))
        our_times.append(round(ours.printed["us"], 2))
        all_arrived &= ours.kernels()["void empty<0>()"] == 1_000_000 and not ours.anomalies()
        all_arrived &= "1000001 kernels" in minimal.stderr
    yield all_arrived, f"a million records arrived in each of {ROUNDS} rounds"
    our_us = statistics.median(our_times)
    ratio = our_us / statistics.median(minimal_times)
    yield ratio <= 1.05, f"{ratio:.3f}x a minimal client: {our_times} and {minimal_times} us a launch"
    bare_us, nsys_us = run(*command).printed["us"], under_nsys(*command).printed["us"]
    yield our_us < nsys_us, f"{our_us / nsys_us:.3f}x nsys: {our_us} and {nsys_us:.2f} us (bare {bare_us:.2f})"


def carry_out(check: Callable[[], Findings]) -> bool:
    findings = []
    try:
        for finding in check():
            findings.append(finding)
    except Exception as error:
        findings.append((False, repr(error)))
    lines = (f"{'ok  ' if holds else 'FAIL'} {check.__name__}: {text}\n" for holds, text in findings)
    print("".join(lines), end="", flush=True)
    return all(holds for holds, _ in findings)


def main() -> None:
    together = [pytorch, pytorch_graphs, pytorch_allocators, beside_profiler, graph_rounds, linked]
    together += [memory, mixed_frees, graph_memory, sudden_end, labels]
    alone = [fill_and_abort, exits, steady, whole_graphs, beside_nsys, cost]
    known = [check.__name__ for check in together + alone]
    wanted = sys.argv[1:] or known
    if not set(wanted) <= set(known):
        sys.exit(f"the checks are: {' '.join(known)}")
    with ThreadPoolExecutor(len(together)) as threads:
        passed = list(threads.map(carry_out, [check for check in together if check.__name__ in wanted]))
    passed += [carry_out(check) for check in alone if check.__name__ in wanted]
    sys.exit(0 if all(passed) else 1)


main()
