"""The classifier's defaults against the targets that are set above the paper."""

import itertools
import math
import statistics

from cases import case, header, line
from classifier import THREE, confusion, history, trained
from defaults import Setting, write_genome
from harness import number, rows, sweeplake
from marks import ERRORS_FROM_RECORD, percent_error, recorded

REPLICATES = 3000
# What `classify` trains for a population of constant size.
AS_CLASSIFY = (
    *("--stats", "sturdy", "--classes", "neutral,hard,soft,ongoing", "--replicates", 150, "--hotspots"),
    *("--recombination-factor", "0.1,6", "--lost-singletons", "0,0.15", "--phase-switches", "0,0.02"),
)


def report(name: str, percent: float, error: float, target: float) -> None:
    mark = float(recorded("targets", name)[0].split()[0]) - ERRORS_FROM_RECORD * error
    verdict = "met" if percent >= target else "short"
    line(name, f"{percent:.1f} ± {error:.1f}", target, verdict, f"{mark:.1f}", holds=percent >= mark)


def accuracy(name: str, target: float, model: str, *test: object) -> None:
    table = confusion("--model", model, "--replicates", REPLICATES, *test)
    right = [table[truth][truth] + (table[truth].get("ongoing", 0) if truth == "hard" else 0) for truth in THREE]
    error = math.hypot(*(percent_error(percent, REPLICATES) for percent in right)) / len(right)
    report(name, statistics.mean(right), error, target)


def ongoing() -> None:
    """Only the chance of neutral counts, so a sweep that is taken for another kind is found."""
    count = 500
    sweeplake("simulate", "sweeps", "--replicates", count, "--class", "neutral", "-o", "neutral.ms")
    sweeplake("simulate", "sweeps", "--replicates", count, "--class", "ongoing", "--length", 2e6, "-o", "ongoing.ms")
    files = ("--class", "neutral=neutral.ms", "--class", "ongoing=ongoing.ms")
    curve = rows("evaluate", "--model", trained(*AS_CLASSIFY), *files, "--table", "roc")
    point = next(row for row in curve if row["class"] == "neutral" and float(row["true_positive_rate"]) >= 0.99)
    found = 100 * (1 - float(point["false_positive_rate"]))
    report("`classify`: sweeps at 0.5 to 0.9, found at 1% false", found, percent_error(found, count), 85)


def seeds() -> None:
    """On four genomes from msprime, over the pairs of three seeds."""
    means = []
    for genome in range(4):
        lake = f"seeds{genome}"
        write_genome("genome.vcf.gz", Setting("plain"), 10_000_000, True, 500 + genome)
        sweeplake("--lake", lake, "import", "genome.vcf.gz")
        for seed in "123":
            sweeplake("--lake", lake, "classify", "--seed", seed, "--run", f"seed{seed}")
        agreement = (
            "SELECT 100 * avg(CAST(a.class = b.class AS INT)) FROM sweeps AS a JOIN sweeps AS b USING (site) "
            "WHERE a.run = 'seed{}' AND b.run = 'seed{}' AND (a.class <> 'neutral' OR b.class <> 'neutral')"
        )
        means.append(statistics.mean(number(lake, agreement.format(*two)) for two in itertools.combinations("123", 2)))
    name = "`classify`: sweep calls on which two seeds agree"
    report(name, statistics.mean(means), statistics.stdev(means) / math.sqrt(len(means)), 90)


@case
def targets() -> None:
    """The defaults of `train` and `classify`, in percent."""
    header("measure", "found", "target", "which is", "mark")
    accuracy("`train`: the paper's setting", 90, trained())
    accuracy("`train`: a European history", 82, trained(*history("european")), *history("european"))
    for command, options in (
        ("`train --recombination-factor 0.1,6`", ("--recombination-factor", "0.1,6")),
        ("`classify`", AS_CLASSIFY),
    ):
        accuracy(f"{command}: five times the recombination", 75, trained(*options), "--recombination-rate", 5e-8)
        accuracy(f"{command}: half of it", 86, trained(*options), "--recombination-rate", 5e-9)
    ongoing()
    seeds()
