"""The tables of Flanagan & Jones (2017): 2,000 loci, with betahat binned on its own denominator at alpha 0.05."""

import itertools
import shutil

import numpy as np

from cases import case, header, line
from harness import number, sweeplake

DEMES, MIGRANTS, SAMPLES = (2, 5, 10, 25, 50, 75, 100), (0.1, 1, 10), (2, 5, 10, 20)
FST = "fst --estimator betahat --het-axis denominator"
# The paper's means over the 21 designs of its Table 2, and over the 12 of its Table 3.
TABLE_2 = {2: 0.078, 5: 0.068, 10: 0.064, 20: 0.058}
TABLE_3 = {0.01: 0.18, 0.1: 0.44, 0.5: 0.53, 1: 0.54}
# Its Table 1 at ten samples, by demes and then by Nm.
TABLE_1 = {2: (0.649, 0.475, 0.089), 5: (0.349, 0.244, 0.071), 10: (0.220, 0.175, 0.045), 100: (0.102, 0.095, 0.029)}


def scan(seed: int, demes: int, nm: float, samples: int, simulate: str = "", fst: str = "") -> None:
    shutil.rmtree("lake", ignore_errors=True)
    sweeplake(*f"simulate islands --seed {seed} --demes {demes} --nm {nm} --samples {samples} {simulate}".split())
    sweeplake(*f"{FST} {fst}".split())


def flagged(column: str = "outlier", kind: str = "neutral") -> float:
    return number("lake", f"SELECT count({column}) / CAST(count(fst) AS DOUBLE) FROM fst WHERE id LIKE '{kind}%'")


@case
def false_positives() -> None:
    """Table 2: the share of neutral loci flagged, over 7 numbers of demes and 3 rates of migration."""
    header("samples", "mean", "paper", "range", "designs within 0.025 to 0.075")
    for samples in SAMPLES:
        shares = []
        for seed, (demes, nm) in enumerate(itertools.product(DEMES, MIGRANTS), 100 * samples):
            scan(seed, demes, nm, samples)
            shares.append(flagged())
        inside, spread = sum(0.025 <= share <= 0.075 for share in shares), f"{min(shares):.3f} to {max(shares):.3f}"
        holds = samples < 20 or 0.045 <= np.mean(shares) <= 0.07
        line(
            samples, f"{np.mean(shares):.3f}", TABLE_2[samples], spread, f"{inside} of {len(shares)}", holds=bool(holds)
        )


@case
def selected_loci() -> None:
    """Table 3: the share of 10 selected loci flagged in 20 samples, over 4 numbers of demes and 3 rates of migration."""
    header("s", "mean", "paper", "with 10 or 50 demes and Nm = 10", "neutral loci")
    for index, (strength, paper) in enumerate(TABLE_3.items()):
        found, neutral = {}, []
        for seed, (demes, nm) in enumerate(itertools.product((2, 5, 10, 50), MIGRANTS), 100 * index):
            scan(seed, demes, nm, 20, f"--selected 10 --selection {strength}")
            found[demes, nm] = flagged(kind="selected")
            neutral.append(flagged())
        easy, mean = (found[10, 10] + found[50, 10]) / 2, np.nanmean(list(found.values()))
        line(
            strength,
            f"{mean:.2f}",
            paper,
            f"{easy:.2f}",
            f"{np.mean(neutral):.3f}",
            holds=strength < 0.1 or easy >= 0.7,
        )


@case
def fdist() -> None:
    """Table 1 at 10 samples: neutral loci flagged by the null with 100 gene copies a sample, with 50, and by LOSITAN."""
    header("demes", *(f"Nm = {nm}" for nm in MIGRANTS))
    for demes, paper in TABLE_1.items():
        whole, halved = [], []
        for seed, nm in enumerate(MIGRANTS, demes):
            scan(seed, demes, nm, 10, fst="--fdist --fdist-loci 20000")
            whole.append(flagged("fdist_outlier"))
            sweeplake(*f"{FST} --fdist --fdist-loci 20000 --fdist-copies 50".split())
            halved.append(flagged("fdist_outlier"))
        cells = (" / ".join(f"{share:.3f}" for share in shares) for shares in zip(whole, halved, paper, strict=True))
        line(demes, *cells, holds=halved[2] < min(halved[:2]))
