"""The experiments of the TSel paper, which `tsel_power.rs` scores, and the error of the inferred times."""

import shutil
import subprocess
from pathlib import Path

import msprime
import numpy as np
import tskit

from cases import case, header, line
from harness import rows, sweeplake
from marks import CHANCE_F1, ERRORS_FROM_RECORD, f1_error, recorded, tables

SELECTED = 100
# The neutral loci that the fit does not see.
TESTED_NEUTRAL = 500
MUTATION, RECOMBINATION = 1.25e-8, 1e-8
LENGTH = 10_000_000
# The most that the RMSE of ln TMRCA may be in a population of constant size, and the aim.
RMSE_MARK, RMSE_AIM = 0.56, 0.50


def f1_mark(record: float) -> tuple[float, float]:
    """The least and the most that an F1 may be. None falls below chance, so one near it must not rise either."""
    margin = ERRORS_FROM_RECORD * f1_error(record, SELECTED, TESTED_NEUTRAL)
    least = round(record - margin, 2)
    return (least, 1) if least > CHANCE_F1 else (0, round(record + margin, 2))


def report(case: str, labels: list[str], cells: list[str], paper: str) -> None:
    """A line whose `cells` hold F1s, separated by commas, with a mark for each."""
    found, record = (
        [float(f1) for cell in row[: len(cells)] for f1 in cell.split(",")] for row in (cells, recorded(case, *labels))
    )
    marks = [f1_mark(f1) for f1 in record]
    shown = ", ".join(f"{least:.2f}" if least else f"≤ {most:.2f}" for least, most in marks)
    holds = all(least <= f1 <= most for f1, (least, most) in zip(found, marks, strict=True))
    line(*labels, *cells, shown, paper, holds=holds)


def scored(experiment: str) -> list[list[list[str]]]:
    return tables(subprocess.run(["tsel_power", experiment], stdout=subprocess.PIPE, text=True, check=True).stdout)


def report_tables(case: str, *labels: int) -> None:
    """The tables of an experiment, whose rows are named by so many cells."""
    for (names, *found), count in zip(scored(case), labels, strict=True):
        header(*names[:-1], "marks", names[-1])
        for row in found:
            report(case, row[:count], row[count:-1], row[-1])
        print()


@case
def power() -> None:
    """TSel's largest F1 by kind, strength and age of selection, by features, and with a contaminated reference."""
    report_tables("power", 2, 1, 1)


@case
def admixture() -> None:
    """TSel's largest F1 for a hard sweep in two populations that have merged, from true times."""
    report_tables("admixture", 2)


@case
def default_score() -> None:
    """The default score beside the paper's procedure. Its F1 must reach the paper's figure, or else the procedure's."""
    ((names, *found),) = scored("default_score")
    header(*names)
    for row in found:
        procedure, default = (float(cell.split()[0]) for cell in row[2:4])
        line(*row, holds=default >= (float(row[4]) if row[4] else procedure))


def rmse(trees: tskit.TreeSequence, *options: str) -> float:
    """Of each individual's ln TMRCA in the lake, at the middle of every fifth 500 bases."""
    sweeplake("--lake", "times", "tmrca", "--keep-pairs", *options)
    query = "SELECT sample_a, end_pos, tmrca FROM tmrca ORDER BY end_pos"
    stretches: dict[int, list[tuple[int, float]]] = {}
    for row in rows("--lake", "times", "sql", query):
        stretches.setdefault(int(row["sample_a"][1:]), []).append((int(row["end_pos"]), float(row["tmrca"])))
    positions = np.arange(20_250, LENGTH - 20_000, 2500)
    tree = trees.first()
    truth = np.zeros((len(stretches), len(positions)))
    for at, position in enumerate(positions):
        tree.seek(position - 1)
        truth[:, at] = [tree.tmrca(2 * sample, 2 * sample + 1) for sample in range(len(stretches))]
    tracks = (np.array(stretches[sample]).T for sample in range(len(stretches)))
    found = np.array([times[np.searchsorted(ends, positions)] for ends, times in tracks])
    return float(np.sqrt(np.mean(np.log(found / truth) ** 2)))


def import_unphased(trees: tskit.TreeSequence, least_copies: int, missing: float) -> None:
    rng = np.random.default_rng(1)
    names = [f"s{sample}" for sample in range(trees.num_individuals)]
    lines = ["##fileformat=VCFv4.2", "\t".join(["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *names])]
    for position, alleles in zip(trees.sites_position, trees.genotype_matrix(), strict=True):
        if min(alleles.sum(), len(alleles) - alleles.sum()) >= least_copies:
            dosages = np.where(rng.random(len(names)) < missing, 3, alleles[::2] + alleles[1::2])
            calls = "\t".join(("0/0", "0/1", "1/1", "./.")[dosage] for dosage in dosages)
            lines.append(f"1\t{int(position) + 1}\t.\tA\tC\t.\t.\t.\tGT\t{calls}")
    Path("times.vcf").write_text("\n".join(lines) + "\n")
    shutil.rmtree("times", ignore_errors=True)
    sweeplake("--lake", "times", "import", "times.vcf")


@case
def time_error() -> None:
    """The RMSE of ln TMRCA on msprime's genealogies, from unphased calls, with the history and the rate learnt."""
    constant = msprime.Demography.isolated_model([10_000])
    bottleneck = msprime.Demography.isolated_model([60_000])
    for time, size in ((300, 12_000), (800, 3000), (2500, 14_000)):
        bottleneck.add_population_parameters_change(time, initial_size=size)
    header("data", "`--no-frequencies`", "default", "at most", "aim")
    for name, history, individuals, least_copies, missing in (
        ("30 diploids", constant, 30, 1, 0),
        ("no singletons", constant, 30, 2, 0),
        ("no allele under 5%", constant, 30, 3, 0),
        ("10% of calls missing", constant, 30, 1, 0.1),
        ("6 diploids", constant, 6, 1, 0),
        ("a bottleneck and growth", bottleneck, 30, 1, 0),
    ):
        trees = msprime.sim_ancestry(
            individuals, demography=history, sequence_length=LENGTH, recombination_rate=RECOMBINATION, random_seed=2027
        )
        trees = msprime.sim_mutations(trees, MUTATION, model=msprime.BinaryMutationModel(), random_seed=2027)
        import_unphased(trees, least_copies, missing)
        alone, default = rmse(trees, "--no-frequencies"), rmse(trees)
        mark, aim = (RMSE_MARK, f"{RMSE_AIM:.2f}") if name == "30 diploids" else (alone, "")
        line(name, f"{alone:.3f}", f"{default:.3f}", f"{mark:.3f}", aim, holds=default <= mark)
