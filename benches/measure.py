#!/usr/bin/env python3
"""Prints the tables of docs/performance.md: measure.py [TABLE...].

The tables are peer, base, limits, rules, reruns, wide, features and commands. For base, set
SIM_BASE to the binary of another release.

It builds and times the shipped `sim` binary. Each figure is the best of several rounds, and the
peer runs in the same rounds, so that a noisy machine slows both alike. It needs Linux and GNU time.
"""

import json
import os
import shlex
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

    def per_event(self) -> float:
        return self.cpu / self.baseline("events")


def run(command: Sequence[Word]) -> Timing:
    # A child of this process would start out with Python's own resident size.
    with tempfile.NamedTemporaryFile("r") as peak, tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        measured = ["/usr/bin/time", "-q", "-f", "%M", "-o", peak.name, *command]
        child = subprocess.Popen(measured, stdout=output, stderr=subprocess.DEVNULL, cwd=ROOT)
        _, status, usage = os.wait4(child.pid, 0)
        wall = time.perf_counter() - start
        # Exit 1 only says that something was found.
        if os.waitstatus_to_exitcode(status) not in (0, 1):
            sys.exit(f"{shlex.join(map(str, command))} failed")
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


def seconds(time: float) -> str:
    return f"{time * 1e3:.0f} ms" if time < 1 else f"{time:.1f} s"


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


def base_table() -> None:
    if not (base := os.environ.get("SIM_BASE")):
        return
    header("Workload", "CPU time", "The other release", "Speed against it")
    for name in ("mm1", "calls", "storm", "mesh", "jobs"):
        command = sim_json(ROOT / f"benches/workloads/{name}.toml")
        ours, theirs = best([command, [base, *command[1:]]], 5)
        row(name, seconds(ours.cpu), seconds(theirs.cpu), f"{theirs.cpu / ours.cpu:.2f}x")


# What each row adds to benches/workloads/mm1.toml. No limit is ever reached.
LIMITS = {
    "Nothing": "",
    "A worker's timeout": "set = ['worker.server.timeout=1d']",
    "`prefetch = 2`": "set = ['worker.server.prefetch=2']",
    "`max_bytes`": "set = ['queue.work.max_bytes=1GB']",
    "A lease": "set = ['queue.work.lease=1h']",
    "A TTL, for the first millisecond only": "fault.f = { for = '1ms', set.queue.work.ttl = '1h' }",
}


def limits_table() -> None:
    plain, commands = (ROOT / "benches/workloads/mm1.toml").read_text(), []
    for nth, line in enumerate(LIMITS.values()):
        path = ROOT / f"target/limit-{nth}.toml"
        path.write_text(f"{line}\n{plain}")
        commands.append(sim_json(path))
    timings = best(commands, 7)
    header("M/M/1 with", "Jobs/s", "Of the plain speed")
    for name, timing in zip(LIMITS, timings):
        speed = f"{timing.baseline('offered') / timing.cpu / 1e6:.1f}M"
        row(name, speed, f"{timings[0].cpu / timing.cpu:.0%}")


# A rule for each station, which never fires.
RULES = {
    "None": "",
    "On its queue's depth": "queue.q{0}.depth > 1000",
    "On its source's recent failures": "recent(source.s{0}.failed, 1m) > 10",
    "On the age of its oldest item": "queue.q{0}.age > 1h",
}


def rules_table() -> None:
    paths = [write_stations(1000, when, f"-rule{nth}") for nth, when in enumerate(RULES.values())]
    timings = best([sim_json(path) for path in paths], 3)
    header("A rule for each of 1,000 services", "CPU time", "Against none")
    for name, timing in zip(RULES, timings):
        row(name, seconds(timing.cpu), f"{timing.cpu / timings[0].cpu:.1f}x")


def reruns_table() -> None:
    """A fault at the very start leaves nothing to share, so those are full reruns."""
    search = "search src/starter.toml --runs 200 --mitigation more-replicas --set duration=2h"
    search += " --set search.faults=['pause'] --set search.for=['1s','2s'] --set search.at={}"
    explain = "explain src/starter.toml --set duration=20h --set fault.slow-provider.at={}"
    header("Command", "Faults at the start", "In the second half", "Ratio")
    for command, *times in ((search, "['0s','1s']", "['1h','2h']"), (explain, "1s", "15h")):
        early, late = best([[SIM, *command.format(it).split()] for it in times], 3)
        name = f"`sim {command.split()[0]}`"
        row(name, seconds(early.cpu), seconds(late.cpu), f"{late.cpu / early.cpu:.2f}")


def write_stations(count: int, when: str = "", suffix: str = "") -> Path:
    """Three components each, which is too long a file to keep. Any count has as many events."""
    path = ROOT / f"target/stations-{count}{suffix}.toml"
    station = (
        '[source.s{0}]\nrate = "0.9/s"\nsend = "q{0}"\n[queue.q{0}]\n'
        '[worker.w{0}]\nconsume = "q{0}"\nsteps = [{{ work = {{ exponential = "1s" }} }}]\n'
    )
    if when:
        station += f'[rule.r{{0}}]\nwhen = "{when}"\n'
    top = f'title = "{3 * count:,} components"\nduration = "{6_000_000 // count}s"\n'
    path.write_text(top + "".join(station.format(nth) for nth in range(count)))
    return path


FEW_TRANSFERS = "source.files.clients=10 link.uplink.bandwidth=100Mbps duration=10000m"

# The same work for each event, with little enough state to fit the processor's cache.
SHRINK = {
    "backlog": "fault.outage.for=1s",
    "clients": "source.files.clients=10 duration=10000m",
    "jitter": "source.clients.retry.backoff=10ms",
    "keys": "source.reads.keys=1000 table.cache.ttl=30ms",
    "link": FEW_TRANSFERS,
    "order": "source.events.keys=10000",
    "slots": "worker.server.replicas=1 source.jobs.rate=100/s duration=30000s",
    "subscriptions": "source.changes.keys=100 webhook.provider.subscribed.count=100",
    "transfers": FEW_TRANSFERS,
}


def wide_table() -> None:
    cases = [[sim_json(ROOT / "benches/workloads/mm1.toml")]]
    for file in sorted((ROOT / "benches/wide").glob("*.toml")):
        flags = [f"--set={it}" for it in SHRINK.get(file.stem, "").split()]
        cases.append([sim_json(file), sim_json(file, *flags)] if flags else [sim_json(file)])
    cases.append([sim_json(write_stations(count)) for count in (3334, 3)])
    timings = iter(best([command for case in cases for command in case], 3))
    results = [[next(timings) for _ in case] for case in cases]
    mm1 = results[0][0].per_event()
    header("Scenario", "Time per event", "Against mm1", "With little state", "Peak memory")
    for full, *small in sorted(results, key=lambda it: it[0].per_event()):
        times = f"{full.per_event() * 1e9:.0f} ns", f"{full.per_event() / mm1:.1f}x"
        shrunk = "".join(f"{it.per_event() / mm1:.1f}x" for it in small)
        row(json.loads(full.output)["title"], *times, shrunk, megabytes(full))


CPU = "worker.api.steps=[{cpu={exponential='10ms'}}]"
HOT = "{name='job',work={exponential='8ms'}}"

# What each feature adds to benches/workloads/service.toml.
SERVICES = {
    "None": "",
    "An operation": "source.users.call=api/search",
    "Parallel calls": "worker.api.steps=[{call='store'},{call='store',parallel=true}]",
    "A quorum": "worker.api.steps=[{call='store',fanout=3,at_once='all',quorum=2}]",
    "A hedge, with cancellation": "source.users.hedge=20ms worker.api.on_abandon=cancel",
    "A pool and a deadline": "source.users.pool=pool source.users.deadline=1s",
    "An amount": f"worker.api.steps=[{{acquire='pool',amount={{uniform=[1,9]}}}},{HOT}]",
    **{
        f"Balancing: {policy}": f"worker.api.balance={policy}"
        for policy in ("round-robin", "random", "two-choices", "key", "least-busy")
    },
    "A host's cores": f"{CPU} worker.api.host=node",
    "Shared cores": f"{CPU} worker.api.cpu.cores=3",
    "A CPU limit": f"{CPU} worker.api.cpu.limit=3",
    "Probes": "worker.api.liveness.every=1s worker.api.readiness.every=1s",
    "A leak, and recycling": f"worker.api.steps=[{{leak='1KB'}},{HOT}] worker.api.recycle=100",
    "Autoscaling": "worker.api.autoscale={on='slots',target='50%',max=5000,every='1s'}",
}

BATCH = "worker.consumer.batch={{count={},mode='partial'}}"
GROUP = "queue.topic.group=eager queue.topic.group.commit=5s queue.topic.partitions={}"

# A small and a large setting of each, for benches/workloads/consumer.toml.
BROKERS = {
    "None": ("", ""),
    "Batches of 10, and of 10,000": (BATCH.format(10), BATCH.format(10_000)),
    "A group with 8 partitions, and with 1,000": (
        f"{GROUP.format(8)} {BATCH.format(500)}",
        f"{GROUP.format(1000)} {BATCH.format(500)}",
    ),
    "The same, with batches of 10, and of 10,000": (
        f"{GROUP.format(8)} {BATCH.format(10)}",
        f"{GROUP.format(1000)} {BATCH.format(10_000)}",
    ),
    "Two weighted queues, to 4 replicas and to 1,000": (
        "worker.consumer.consume={topic=3,other=1}",
        "worker.consumer.consume={topic=3,other=1} worker.consumer.replicas=1000",
    ),
}


def sizes_row(
    name: str, file: str, settings: Sequence[str], cost: Callable[[Timing], float]
) -> None:
    path = ROOT / "benches/workloads" / file
    commands = [sim_json(path, *(f"--set={it}" for it in each.split())) for each in settings]
    small, large = (cost(timing) for timing in best(commands, 3))
    row(name, f"{small * 1e9:.0f} ns", f"{large * 1e9:.0f} ns", f"{large / small:.1f}x")


def features_table() -> None:
    header("Time per event, with", "10 replicas", "1,000 replicas", "Ratio")
    for name, keys in SERVICES.items():
        # Both runs end with their calls, so that no idle probe is counted.
        sizes = (f"{keys} param.replicas={it} duration={2600 / it}s" for it in (10, 1000))
        sizes_row(name, "service.toml", list(sizes), Timing.per_event)
    header("Time per item, with", "Small", "Large", "Ratio")
    for name, settings in BROKERS.items():
        sizes_row(name, "consumer.toml", settings, lambda it: it.cpu / it.baseline("completed"))


def commands_table() -> None:
    tiny = "src/starter.toml"
    large = write_stations(3334).relative_to(ROOT)
    saved = "target/saved.json"
    run([SIM, "run", "oom-retry-loop", "--format", "json", "--out", saved])
    shop, spans, measured = "examples/shop.toml", "target/spans.jsonl", "target/measured.toml"
    observed = '[observed.failed]\nmetric = "failed"\nvalue = 5000\n'
    (ROOT / measured).write_text((ROOT / tiny).read_text() + observed)
    vary = "worker.uploader.replicas=2,4,8"
    tip = "--mitigation alert-1d --vary rule.page.delay=1h..3d --until cost>$0"
    commands = [
        "list",
        "schema",
        f"check {tiny}",
        f"run {tiny} --set duration=1min",
        "run oom-retry-loop",
        "run blocking-schema-call",
        "run log-backlog",
        "run unbound-queue",
        "run webhook-storm",
        "run",
        "run --format json",
        "run --format csv",
        "run --format markdown",
        "run --format html",
        "explain webhook-storm",
        "trace webhook-storm",
        f"sweep oom-retry-loop --vary {vary}",
        f"bisect oom-retry-loop {tip}",
        f"search {tiny} --runs 100",
        f"trace {shop} --format otlp --out {spans}",
        "import examples/traces/shop.otlp.jsonl.gz",
        f"import {spans}",
        f"fit {measured} --vary worker.mailer.replicas=1..20",
        f"fit {measured} --vary worker.mailer.replicas=1..20 --vary source.orders.rate=1/s..50/s",
        f"optimize {shop} --vary worker.front.concurrency=1..64",
        f"diff {saved} {saved}",
        "test scenarios",
        f"check {large}",
        f"show {large}",
        f"run {large} --set duration=10s --format html",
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
        times = seconds(timing.wall), seconds(timing.cpu)
        row(f"`sim {shlex.join(command.split())}`", *times, megabytes(timing))


TABLES: dict[str, Callable[[], None]] = {
    "peer": peer_table,
    "base": base_table,
    "limits": limits_table,
    "rules": rules_table,
    "reruns": reruns_table,
    "wide": wide_table,
    "features": features_table,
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
