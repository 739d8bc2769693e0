"""Times commands, and prints a row for each comparison."""

import csv
import io
import resource
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from cases import FAILED, header, line

# Stands for the output of a command that the data cannot support.
REFUSED = "refused"


@dataclass(frozen=True, order=True)
class Cost:
    seconds: float
    megabytes: float
    printed: str = ""

    def __str__(self) -> str:
        scale, unit = (1, "s") if self.seconds >= 0.1 else (1e3, "ms") if self.seconds >= 1e-4 else (1e6, "µs")
        return f"{self.seconds * scale:.3g} {unit}, {self.megabytes:.0f} MB"

    def per(self, count: int) -> "Cost":
        return Cost(self.seconds / count, self.megabytes, self.printed)


def run(*commands: str, may_fail: bool = False) -> Cost:
    """The commands' total time, their largest peak of resident memory, and what the last printed."""
    seconds, peak, printed = 0.0, 0.0, ""
    for command in commands:
        started = time.perf_counter()
        done = subprocess.run(
            ["/usr/bin/time", "-f", "%M", *shlex.split(command)], capture_output=True, text=True, check=False
        )
        seconds += time.perf_counter() - started
        if done.returncode != 0 and not (may_fail and done.returncode == 1):
            sys.exit(f"{command} failed: {done.stderr}")
        peak, printed = max(peak, int(done.stderr.split()[-1]) / 1024), REFUSED if done.returncode else done.stdout
    return Cost(seconds, peak, printed)


def on_processor(measure: Callable[[], Cost]) -> Cost:
    """The cost with user and system time in place of elapsed time, which other work on the machine disturbs more."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    cost = measure()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return replace(cost, seconds=after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)


def peer(function: str, *arguments: object) -> Cost:
    """Runs a function of others.py in a process of its own. It times itself, without its imports and its input."""
    script = Path(__file__).with_name("others.py")
    cost = run(shlex.join([sys.executable, "-B", str(script), function, *map(str, arguments)]))
    return Cost(float(cost.printed.split()[-1]), cost.megabytes)


def best(*contenders: Callable[[], Cost], repeats: int = 5) -> list[Cost]:
    """The best of each. They take turns, so that a busy moment falls on all."""
    return [min(costs) for costs in zip(*([measure() for measure in contenders] for _ in range(repeats)), strict=True)]


def afresh(lake: str, *commands: str, base: str | None = None) -> Cost:
    """Runs sweeplake's commands on a new lake, or on a copy of `base`."""
    shutil.rmtree(lake, ignore_errors=True)
    if base:
        shutil.copytree(base, lake)
    return run(*(f"sweeplake --quiet --lake {lake} {command}" for command in commands))


def select(lake: str, query: str) -> list[dict[str, str]]:
    printed = run(f"sweeplake --lake {lake} sql --format tsv {shlex.quote(query)}").printed
    return list(csv.DictReader(io.StringIO(printed), delimiter="\t"))


def comparison_header() -> None:
    header("work", "sweeplake", "peer", "its cost", "ratio", "target", "agreement")


def compare(work: str, ours: Cost, name: str, theirs: Cost, target: float, agreement: tuple[str, bool]) -> None:
    ratio = theirs.seconds / ours.seconds
    verdict = f"{target:g}" + ("" if ratio >= target else ", **missed**")
    line(work, ours, name, theirs, f"{ratio:,.0f}" if ratio > 100 else f"{ratio:.2f}", verdict, agreement[0])
    if not agreement[1]:
        FAILED.append(work)
