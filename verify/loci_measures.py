"""The classifier's log odds and TSel's score as measures of `loci`, which uses them in a study of one population.

They need whole scans, so their weights are fitted here, to the species of `loci_weights` and through the command.
"""

import math
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cases import case, header, line
from harness import number, rows, sweeplake

FOLDER = Path(__file__).resolve().parents[1] / "core/src/method/loci"
# Every third seed gives one population.
FITTED = range(3000, 3096, 3)
FRESH = range(4002, 4062, 3)
MODELS = ("phased-one", "counts-one")
SELECTED = {f"c{contig}" for contig in range(8, 14)}
TERMS = ("intercept", "score", "sweeps", "tsel", "spread", "place_score", "place_sweeps", "place_tsel")
CLIP = 8
# In segments: how far from a summit the site is sought.
PLACE_REACH = 150

Floats = NDArray[np.float64]


@dataclass
class Scanned:
    """A lake with the scans, and what `loci` made of it before they ran."""

    lake: str
    # The position of each sweep, by chromosome.
    sweeps: dict[str, int]
    scores: dict[str, dict[int, float]]
    loci: list[dict[str, str]]


def signal(lake: str, name: str, score: str = "score") -> dict[str, dict[int, float]]:
    """By chromosome and segment."""
    found: dict[str, dict[int, float]] = {}
    query = f"SELECT chrom, bin, {score} AS x FROM signals WHERE signal = '{name}' AND score IS NOT NULL ORDER BY bin"
    for row in rows("--lake", lake, "sql", query):
        found.setdefault(row["chrom"], {})[int(row["bin"])] = float(row["x"])
    return found


def loci(lake: str) -> list[dict[str, str]]:
    sweeplake("--lake", lake, "loci")
    return rows("--lake", lake, "sql", "SELECT chrom, peak_pos, start_pos, end_pos, q_value FROM loci ORDER BY rank")


def scan(seed: int, model: str) -> Scanned:
    text = subprocess.run(["loci_weights", "vcf", "--seed", str(seed)], stdout=subprocess.PIPE, check=True).stdout
    planted = (record.decode().split("\t") for record in text.split(b"\n") if b"SELECTED=" in record)
    sweeps = {fields[0]: int(fields[1]) for fields in planted if "Balanced" not in fields[7]}
    vcf, lake = Path("species.vcf"), f"{model}-{seed}"
    vcf.write_bytes(text if model == "phased-one" else text.replace(b"|", b"/"))
    sweeplake("--lake", lake, "import", vcf)
    sweeplake("--lake", lake, "qc")
    before = loci(lake)
    scanned = Scanned(lake, sweeps, signal(lake, "loci"), before)
    sweeplake("--lake", lake, "scan", "--only", "sweeps,tsel,diversity")
    return scanned


def measures(scanned: Scanned) -> dict[str, Floats]:
    """A row for each usable segment: its number, its score, and the two further measures, as docs/loci.md defines them."""
    others = (
        signal(scanned.lake, "sweeps"),
        signal(scanned.lake, "tsel", "CASE WHEN label = 'shallow' THEN ln(1 + score) ELSE 0 END"),
    )

    def mean(own: dict[int, float], at: int) -> float:
        values = [own[near] for near in range(at - 2, at + 3) if near in own]
        return sum(values) / len(values) if values else math.nan

    tables = {
        chrom: np.array(
            [[at, score, *(mean(other.get(chrom, {}), at) for other in others)] for at, score in own.items()]
        )
        for chrom, own in scanned.scores.items()
    }
    low, middle, high = np.nanquantile(np.vstack(list(tables.values()))[:, 2:], [0.25, 0.5, 0.75], axis=0)
    for table in tables.values():
        table[:, 2:] = np.nan_to_num((table[:, 2:] - middle) / np.maximum((high - low) / 1.349, 0.5)).clip(-CLIP, CLIP)
    return tables


def logistic(x: Floats, y: Floats) -> Floats:
    """The slopes, by Newton's method. A measure that would count against selection is left out."""
    terms = np.column_stack([x, np.ones(len(x))])
    fitted = np.zeros(terms.shape[1])
    for _ in range(30):
        chance = 1 / (1 + np.exp(-terms @ fitted))
        curvature = (terms.T * chance * (1 - chance)) @ terms + 1e-6 * np.eye(len(fitted))
        fitted += np.linalg.solve(curvature, terms.T @ (y - chance))
    slopes = fitted[:-1]
    return slopes if slopes.min() >= 0 else logistic(x * (slopes > 0), y)


def conditional_logistic(choices: list[tuple[Floats, int]]) -> Floats:
    """The slopes of the log odds that a table's row is the one chosen, by Newton's method."""
    fitted = np.zeros(choices[0][0].shape[1])
    for _ in range(30):
        slope, curvature = np.zeros_like(fitted), 1e-6 * np.eye(len(fitted))
        for terms, chosen in choices:
            odds = np.exp(terms @ fitted - (terms @ fitted).max())
            centred = terms - odds @ terms / odds.sum()
            slope += centred[chosen]
            curvature += (centred.T * odds) @ centred / odds.sum()
        fitted += np.linalg.solve(curvature, slope)
    return fitted


def place_choice(study: Scanned, chrom: str, table: Floats, scores: Floats) -> tuple[Floats, int] | None:
    """The terms of each segment where a sweep is sought, and the row of its site. None if no locus would hold it."""
    segments = table[:, 0]
    sought = abs(segments - segments[scores.argmax()]) <= PLACE_REACH
    site = np.flatnonzero(segments[sought] == study.sweeps[chrom] // 10_000)
    return (table[sought, 1:], site[0]) if len(site) and scores.max() > -1 else None


def stored(name: str) -> dict[tuple[str, ...], float]:
    cells = (row.split("\t") for row in (FOLDER / name).read_text().splitlines()[1:])
    return {tuple(row[:-1]): float(row[-1]) for row in cells}


def fit(model: str, studies: list[Scanned]) -> dict[str, float]:
    """A regression gives the weights' ratios. They are scaled and shifted to give neutral peaks the model's tail."""
    neutral: list[list[Floats]] = []
    selected: list[Floats] = []
    swept: list[tuple[Scanned, str, Floats]] = []
    size = 0.0
    for study in studies:
        tables = measures(study)
        neutral.append([table[:, 1:] for chrom, table in tables.items() if chrom not in SELECTED])
        for chrom in sorted(tables.keys() & study.sweeps.keys()):
            swept.append((study, chrom, tables[chrom]))
            selected.append(tables[chrom][abs(tables[chrom][:, 0] - study.sweeps[chrom] // 10_000) <= 2, 1:])
        diversity = number(study.lake, "SELECT avg(pi) FROM diversity")
        size += sum(map(len, neutral[-1])) / 100 * max(1, diversity / 0.0006)
    chromosomes = [table for genome in neutral for table in genome]
    labels = np.repeat([0.0, 1.0], [sum(map(len, chromosomes)), sum(map(len, selected))])
    weights = logistic(np.vstack(chromosomes + selected), labels)
    # The tail is set by the highest peaks, one in about 60 Mb.
    count = len(studies)
    peaks = np.sort([(table @ weights).max() for table in chromosomes])[::-1]
    scale = peaks[:count].mean() - peaks[count]
    rate = stored("weights.tsv")[model, "all", "tail", "rate"]
    intercept = math.log(rate * size / count) - peaks[count] / scale
    spreads = [np.diff(np.quantile(np.vstack(genome) @ weights / scale, [0.5, 0.9]))[0] for genome in neutral]
    choices = (place_choice(*own, intercept + own[2][:, 1:] @ weights / scale) for own in swept)
    places = conditional_logistic([choice for choice in choices if choice])
    values = (intercept, *weights / scale, np.quantile(spreads, 0.8), *places)
    return dict(zip(TERMS, map(float, values), strict=True))


@case
def loci_measures() -> None:
    """A fresh fit gives the weights that support.tsv stores."""
    header("data", "term", "value", "stored")
    for model in MODELS:
        for term, value in fit(model, [scan(seed, model) for seed in FITTED]).items():
            known = stored("support.tsv")[model, term]
            line(model, term, f"{value:.2f}", known, holds=abs(value - known) <= 0.05 * max(abs(known), 0.4))
        for seed in FITTED:
            shutil.rmtree(f"{model}-{seed}")


def judge(model: str, studies: list[Scanned]) -> None:
    found, false = [0, 0], [0, 0]
    # Of the sweeps that are claimed afterwards: the best locus on the chromosome, and the site.
    placed: list[list[tuple[dict[str, str], int]]] = [[], []]
    for study in studies:
        lists = (study.loci, loci(study.lake))
        claims = [[locus for locus in own if float(locus["q_value"]) <= 0.05] for own in lists]
        for at, own in enumerate(claims):
            near = (it for it in own if abs(int(it["peak_pos"]) - study.sweeps.get(it["chrom"], -1e9)) <= 2e5)
            found[at] += len({locus["chrom"] for locus in near})
            false[at] += sum(locus["chrom"] not in SELECTED for locus in own)
        for chrom in study.sweeps.keys() & {locus["chrom"] for locus in claims[1]}:
            for at, own in enumerate(lists):
                placed[at] += [(locus, study.sweeps[chrom]) for locus in own if locus["chrom"] == chrom][:1]
    errors = [np.mean([abs(int(locus["peak_pos"]) - site) for locus, site in own]) / 1000 for own in placed]
    held = np.mean([int(locus["start_pos"]) <= site <= int(locus["end_pos"]) for locus, site in placed[1]])
    # A twentieth of the claims, and 2.5 standard errors.
    expected = 0.05 * (found[1] + false[1])
    most = int(expected + 2.5 * math.sqrt(expected))
    sweeps = sum(len(study.sweeps) for study in studies)
    # With phase, tracts place the claims both before and after.
    is_nearer = model == "phased-one" or errors[1] < errors[0]
    holds = found[1] > found[0] and false[1] <= most and is_nearer and held >= 0.8
    line(
        model, sweeps, *found, *false, most, *(f"{error:.0f} kb" for error in errors), f"{held:.0%}", holds=bool(holds)
    )


@case
def loci_supported() -> None:
    """Claims in fresh species of one population, before the classifier and TSel have run, and after."""
    header(
        "data",
        "sweeps",
        "found before",
        "after",
        "false before",
        "after",
        "at most",
        "peak error before",
        "after",
        "holds the site",
    )
    for model in MODELS:
        judge(model, [scan(seed, model) for seed in FRESH])
