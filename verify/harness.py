"""Runs sweeplake, and reads what it prints."""

import csv
import io
import subprocess


def sweeplake(*arguments: object) -> str:
    command = ["sweeplake", "--quiet", *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def rows(*arguments: object) -> list[dict[str, str]]:
    return list(csv.DictReader(io.StringIO(sweeplake(*arguments, "--format", "tsv")), delimiter="\t"))


def number(lake: str, query: str) -> float:
    """The query's one value; NaN, which fails every mark, if it is null."""
    found = rows("--lake", lake, "sql", query)
    return float(next(iter(found[0].values())) or "nan") if found else float("nan")
