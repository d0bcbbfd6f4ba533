#!/usr/bin/env python3
"""Prints the tables of docs/performance.md: measure.py [peer] [wide] [commands].

It builds and times the shipped `sim` binary. Each figure is the best of several rounds, and the
peer runs in the same rounds, so that a noisy machine slows both alike. It needs Linux and GNU time.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SIM = ROOT / "target/release/sim"
PEER = ROOT / "target/peer/target/release/peer"

Word = str | Path


@dataclass
class Timing:
    """Seconds, the peak resident size in bytes, and what the command printed."""

    cpu: float
    wall: float
    memory: int
    output: str

    def baseline(self, field: str) -> float:
        variant = json.loads(self.output)["variants"][0]
        return float(variant[field] if field in variant else variant["metrics"][field])


def run(command: Sequence[Word]) -> Timing:
    # A child of this process would start out with Python's own resident size.
    with tempfile.NamedTemporaryFile("r") as peak, tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        measured = ["/usr/bin/time", "-q", "-f", "%M", "-o", peak.name, *command]
        child = subprocess.Popen(measured, stdout=output, cwd=ROOT)
        _, status, usage = os.wait4(child.pid, 0)
        wall = time.perf_counter() - start
        # Exit 1 only says that something was found.
        if os.waitstatus_to_exitcode(status) not in (0, 1):
            sys.exit(f"{command} failed")
        output.seek(0)
        return Timing(usage.ru_utime + usage.ru_stime, wall, int(peak.read()) * 1024, output.read())


def best(commands: Sequence[Sequence[Word]], rounds: int) -> list[Timing]:
    results = [[run(command) for command in commands] for _ in range(rounds)]
    return [min(timings, key=lambda timing: timing.cpu) for timings in zip(*results)]


def sim_json(scenario: Path, *flags: str) -> list[Word]:
    return [SIM, "run", scenario, "--jobs", "1", "--format", "json", *flags]


def row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def header(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" + "|---:" * (len(cells) - 1) + "|")


def megabytes(timing: Timing) -> str:
    return f"{timing.memory / 1e6:.0f} MB"


def check_answers(name: str, ours: Timing, peer: Timing) -> None:
    """The two draw different numbers, so they agree only as two samples of one model do."""
    theirs = {key: float(value) for key, value in (it.split("=") for it in peer.output.split())}
    jobs = ours.baseline("offered")
    agrees = all(
        abs(ours.baseline(it) - theirs[it]) < 0.01 * jobs for it in ("completed", "failed")
    )
    if theirs["completed"] > jobs / 2:
        agrees &= abs(ours.baseline("latency.mean") / theirs["latency.mean"] - 1) < 0.05
    if not agrees:
        sys.exit(f"{name}: sim and the peer disagree; the peer printed {peer.output}")


def build_peer() -> None:
    """Its manifest has another name here, or `cargo install --git` would find two binaries."""
    folder = shutil.copytree(ROOT / "benches/peer", ROOT / "target/peer", dirs_exist_ok=True)
    (folder / "manifest.toml").replace(folder / "Cargo.toml")
    subprocess.run(["cargo", "build", "--release", "--locked"], cwd=folder, check=True)


def peer_table() -> None:
    build_peer()
    header("Workload", "`sim`, jobs/s", "DesCartes, jobs/s", "Ratio", "Peak memory")
    for name in ("mm1", "calls", "storm"):
        ours, peer = best([sim_json(ROOT / f"benches/workloads/{name}.toml"), [PEER, name]], 7)
        check_answers(name, ours, peer)
        speeds = (f"{ours.baseline('offered') / it.cpu / 1e6:.2f}M" for it in (ours, peer))
        row(name, *speeds, f"{peer.cpu / ours.cpu:.2f}x", megabytes(ours))
    longer = ("--set", "duration=700d", "--set", "source.jobs.count=50000000")
    ours = run(sim_json(ROOT / "benches/workloads/mm1.toml", *longer))
    speed = f"{ours.baseline('offered') / ours.cpu / 1e6:.2f}M"
    row("mm1, ten times the jobs", speed, "", "", megabytes(ours))


def write_components() -> Path:
    """10,002 components: too long a file to keep."""
    path = ROOT / "target/components.toml"
    station = (
        '[source.s{0}]\nrate = "0.9/s"\nsend = "q{0}"\n[queue.q{0}]\n'
        '[worker.w{0}]\nconsume = "q{0}"\nsteps = [{{ work = {{ exponential = "1s" }} }}]\n'
    )
    top = 'title = "10,000 components"\nduration = "30min"\n'
    path.write_text(top + "".join(station.format(nth) for nth in range(3334)))
    return path


def wide_table() -> None:
    files = [ROOT / "benches/workloads/mm1.toml", *sorted((ROOT / "benches/wide").glob("*.toml"))]
    timings = best([sim_json(file) for file in [*files, write_components()]], 3)
    costs = [timing.cpu / timing.baseline("events") for timing in timings]
    header("Scenario", "Time per event", "Against mm1", "Peak memory")
    for timing, cost in sorted(zip(timings, costs), key=lambda pair: pair[1]):
        title = json.loads(timing.output)["title"]
        row(title, f"{cost * 1e9:.0f} ns", f"{cost / costs[0]:.1f}x", megabytes(timing))


def commands_table() -> None:
    tiny = "src/starter.toml"
    commands = [
        f"check {tiny}",
        f"run {tiny} --set duration=1min",
        "run oom-retry-loop",
        "run blocking-schema-call",
        "run log-backlog",
        "run unbound-queue",
        "run webhook-storm",
        "run",
        "run --format json",
        "run --format html",
        "explain webhook-storm",
        "test scenarios",
        "run oom-retry-loop --seeds 1000",
        "run oom-retry-loop --seeds 100 --jobs 1",
        "run oom-retry-loop --seeds 100 --jobs 2",
        "run benches/workloads/mm1.toml --set duration=100s --seeds 100000",
    ]
    header("Command", "Wall time", "CPU time", "Peak memory")
    for command in commands:
        timings = [run([SIM, *command.split()])]
        if timings[0].wall < 3:
            timings += [run([SIM, *command.split()]) for _ in range(2)]
        timing = min(timings, key=lambda it: it.wall)
        times = (
            f"{it * 1e3:.0f} ms" if it < 1 else f"{it:.1f} s" for it in (timing.wall, timing.cpu)
        )
        row(f"`sim {command}`", *times, megabytes(timing))


TABLES: dict[str, Callable[[], None]] = {
    "peer": peer_table,
    "wide": wide_table,
    "commands": commands_table,
}


def main() -> None:
    names = sys.argv[1:] or list(TABLES)
    if not TABLES.keys() >= set(names):
        sys.exit(__doc__)
    subprocess.run(["cargo", "build", "--release", "--locked"], cwd=ROOT, check=True)
    for name in names:
        TABLES[name]()


if __name__ == "__main__":
    main()
