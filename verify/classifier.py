"""The experiments of the Trendsetter paper, on fresh replicates from sweeplake's simulator."""

import math
import statistics
from functools import cache
from pathlib import Path

from cases import case, header, line
from harness import rows, sweeplake
from marks import ERRORS_FROM_RECORD, least_percent, percent_error, recorded

REPLICATES = 1000
THREE = ("neutral", "hard", "soft")
PAPER = ("--stats", "paper")
# The paper's mean accuracy.
PAPER_MEAN = 85.8
# The paper does not give its sizes. These have the usual shape of an African and a European history.
HISTORIES = {
    "african": "[{start_size: 14000, end_time: 200}, {start_size: 14000, end_size: 200000}]",
    "european": "[{start_size: 14000, end_time: 2000}, {start_size: 1900, end_time: 900}, "
    "{start_size: 1000, end_size: 35000, end_time: 200}, {start_size: 35000, end_size: 500000}]",
}
Confusion = dict[str, dict[str, float]]


@cache
def trained(*options: object) -> str:
    path = f"model{trained.cache_info().misses}.json"
    sweeplake("train", *options, "-o", path)
    return path


def model(*options: object) -> str:
    """A model of whole curves, with fixed penalties."""
    return trained("--lambda", "0.001,0.05", *options)


def history(name: str) -> tuple[str, str]:
    Path(f"{name}.yaml").write_text(f"time_units: generations\ndemes: [{{name: {name}, epochs: {HISTORIES[name]}}}]\n")
    return "--demography", f"{name}.yaml"


def confusion(*options: object) -> Confusion:
    """Percentages by true class, and then by predicted class."""
    counts: Confusion = {}
    for row in rows("evaluate", *options):
        counts.setdefault(row["true_class"], {})[row["predicted_class"]] = int(row["count"])
    seen = {truth: calls for truth, calls in counts.items() if sum(calls.values())}
    return {t: {c: 100 * n / sum(calls.values()) for c, n in calls.items()} for t, calls in seen.items()}


def mean_error(percents: list[float]) -> float:
    return math.hypot(*(percent_error(percent, REPLICATES) for percent in percents)) / len(percents)


def accuracy_marks(record: list[float]) -> list[float]:
    """The least that each class's accuracy may be, and then their mean."""
    mean = statistics.mean(record) - ERRORS_FROM_RECORD * mean_error(record)
    return [*(least_percent(percent, REPLICATES) for percent in record), mean]


def report(case: str, name: str, path: str, *test: object, paper: str = "", least: float = 0) -> None:
    """A line of accuracies with their marks. The mean must also reach `least`."""
    marks = accuracy_marks([float(cell) for cell in recorded(case, name)[: len(THREE)]])
    marks[-1] = max(marks[-1], least)
    table = confusion("--model", path, "--replicates", REPLICATES, *test)
    right = [table[truth][truth] for truth in THREE]
    mean = statistics.mean(right)
    share, error = max((share, f"{t} as {c}") for t in THREE for c, share in table[t].items() if c != t)
    line(
        name,
        *(f"{percent:.1f}" for percent in right),
        f"{mean:.1f} ± {mean_error(right):.1f}",
        ", ".join(f"{mark:.1f}" for mark in marks),
        f"{error} {share:.1f}",
        paper,
        holds=all(figure >= mark for figure, mark in zip([*right, mean], marks, strict=True)),
    )


def accuracy_header() -> None:
    header("setting", "neutral", "hard", "soft", "mean", "marks", "commonest error", "paper")


@case
def base() -> None:
    """Accuracy in the paper's constant-size setting, by statistics and trend."""
    accuracy_header()
    report("base", "paper, d = 2", model(*PAPER, "--trend", 2), paper="97.1, 81.9, 78.3; mean 85.8", least=PAPER_MEAN)
    report("base", "paper, d = 1", model(*PAPER), paper="as d = 2", least=PAPER_MEAN)
    report("base", "wide", model())
    for stats in ("unphased", "nine", "shic", "shic-normalised", "diploshic"):
        report("base", stats, model("--stats", stats))


@case
def strength() -> None:
    """Trained on the whole range of strengths, and tested on each half."""
    accuracy_header()
    report("strength", "s from 0.005 to 0.05", model(*PAPER), "--selection", "0.005,0.05")
    report("strength", "s from 0.05 to 0.5", model(*PAPER), "--selection", "0.05,0.5")


@case
def samples() -> None:
    """Trained and tested at other sample sizes."""
    accuracy_header()
    for diploids in (10, 25, 100):
        report("samples", f"{diploids} diploids", model(*PAPER, "--haplotypes", 2 * diploids), paper="little effect")


@case
def linked() -> None:
    """Five classes: each true class's calls."""
    table = confusion("--model", model(*PAPER, "--five-classes"), "--replicates", REPLICATES)
    header("true class", *table, "mark")
    for column, (truth, calls) in enumerate(table.items()):
        mark = least_percent(float(recorded("linked", truth)[column]), REPLICATES)
        line(truth, *(f"{share:.1f}" for share in calls.values()), f"{mark:.1f}", holds=calls[truth] >= mark)


@case
def histories() -> None:
    """Tested under a European history, after training on the right one, a wrong one, or both."""
    african, european = map(history, HISTORIES)
    accuracy_header()
    report("histories", "right", model(*PAPER, *european), *european)
    report("histories", "wrong", model(*PAPER, *african), *european, paper="neutral called soft")
    report("histories", "mixed", model(*PAPER, *african, *european), *european, paper="better than wrong")


@case
def recombination() -> None:
    """Trained at 1e-8 and tested at other rates."""
    accuracy_header()
    report("recombination", "5e-9", model(*PAPER), "--recombination-rate", 5e-9, paper="soft called hard")
    report("recombination", "5e-8", model(*PAPER), "--recombination-rate", 5e-8, paper="hard called soft, soft neutral")


@case
def missing() -> None:
    """Tested with 30% of the SNPs lost in ten runs."""
    lost = ("--missing-snps", 0.3)
    accuracy_header()
    report("missing", "paper", model(*PAPER), *lost, paper="neutral stays neutral, some soft called neutral")
    report("missing", "paper, trained so too", model(*PAPER, *lost), *lost, paper="better")
    report("missing", "wide", trained("--stats", "wide"), *lost)
    report("missing", "default", trained(), *lost)
    report("missing", "shic", model("--stats", "shic"), *lost, paper="fails")


@case
def peaks() -> None:
    """The distance from the top candidate's peak to the selected site, in scans of 100 hard sweeps."""
    length = 4_900_000
    sweeplake("simulate", "sweeps", "--class", "hard", "--replicates", 100, "--length", length, "-o", "hard.vcf.gz")
    sweeplake("--lake", "peaks", "import", "hard.vcf.gz")
    offsets = []
    # One at a time, since the calls of a genome that is mostly sweeps are withheld.
    for replicate in range(1, 101):
        sweeplake("--lake", "peaks", "classify", "--model", model(), "--region", f"replicate{replicate}")
        top = rows("--lake", "peaks", "sql", "SELECT peak_pos FROM candidates ORDER BY rank LIMIT 1")
        offsets += [(int(row["peak_pos"]) - length / 2) / 1000 for row in top]
    distances = [abs(offset) for offset in offsets]
    summaries = statistics.mean(offsets), statistics.mean(distances), statistics.median(distances), max(distances)
    found, _, _, median, *_ = recorded("peaks", "sweeplake")
    least_found = math.ceil(least_percent(float(found), 100))
    # Whatever the distribution, a distance is within the recorded median with probability 1/2.
    least_near = math.ceil(least_percent(50, 100))
    near = sum(distance <= float(median.removesuffix(" kb")) for distance in distances)
    header("", "sweeps found", "mean offset", "mean distance", "median distance", "largest", "marks")
    line(
        "sweeplake",
        len(offsets),
        *(f"{kb:.1f} kb" for kb in summaries),
        f"{least_found} found, {least_near} within {median}",
        holds=len(offsets) >= least_found and near >= least_near,
    )
    line("paper", "", '2.1 kb, which it calls the "mean physical distance"', "", "", "331 kb", "")
