"""Runs sweeplake, and prints tables of figures beside their marks."""

import csv
import io
import subprocess
from collections.abc import Callable

CASES: dict[str, Callable[[], None]] = {}
MISSED: list[str] = []


def case(function: Callable[[], None]) -> Callable[[], None]:
    CASES[function.__name__] = function
    return function


def sweeplake(*arguments: object) -> str:
    command = ["sweeplake", "--quiet", *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def rows(*arguments: object) -> list[dict[str, str]]:
    return list(csv.DictReader(io.StringIO(sweeplake(*arguments, "--format", "tsv")), delimiter="\t"))


def number(lake: str, query: str) -> float:
    """The query's one value; NaN, which fails every mark, if it is null."""
    found = rows("--lake", lake, "sql", query)
    return float(next(iter(found[0].values())) or "nan") if found else float("nan")


def header(*names: str) -> None:
    print("| " + " | ".join(names) + " |\n" + "|---" * len(names) + "|", flush=True)


def line(*cells: object, holds: bool = True) -> None:
    print("| " + " | ".join(map(str, cells)) + (" |" if holds else " **missed** |"), flush=True)
    if not holds:
        MISSED.append(str(cells[0]))
