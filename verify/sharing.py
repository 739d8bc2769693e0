"""Who shares a sweep and on which haplotype, and the test of pairs, on species that no threshold was fixed on."""

import csv
import io
import subprocess

from cases import case, header, line
from marks import ERRORS, least_percent, percent_error, recorded

SEED = 2000
LEVEL = 0.05
# In percent: at most so many calls may be the opposite of the truth.
MOST_WRONG = 5
FORMS = ["Phased", "Unphased", "Pooled"]
TESTS = ("p_value", "p_convergence")
Row = dict[str, str]


def trials(task: str, species: int) -> list[Row]:
    command = ["sharing_trials", task, "--species", str(species), "--seed", str(SEED)]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    return list(csv.DictReader(io.StringIO(printed), delimiter="\t"))


def percent(flags: list[bool]) -> float:
    return 100 * sum(flags) / len(flags)


def calls(rows: list[Row], name: str, truth: str, opposite: str, spreads: list[str], *, has_mark: bool = True) -> None:
    for form in FORMS:
        found = [
            row["call"] for row in rows if (row["form"], row["truth"]) == (form, truth) and row["spread"] in spreads
        ]
        right = percent([call == truth for call in found])
        wrong = percent([call == opposite for call in found])
        least = least_percent(float(recorded("sharing_loci", name, form.lower())[1]), len(found))
        marks = f"≥ {least:.0f}" + (f", ≤ {MOST_WRONG}" if has_mark else "")
        holds = right >= least and (wrong <= MOST_WRONG or not has_mark)
        line(name, form.lower(), len(found), f"{right:.1f}", f"{wrong:.1f}", marks, holds=holds)


@case
def sharing_loci() -> None:
    """Calls of populations and of pairs at the significant loci, in percent. The rest are unclear."""
    rows = trials("loci", 120)
    every = sorted({row["spread"] for row in rows})
    header("truth", "data", "cases", "right", "opposite", "marks")
    calls(rows, "a population is swept", "swept", "not swept", every)
    calls(rows, "it is not, beside a private sweep", "not swept", "swept", ["Private"])
    calls(rows, "it is not, beside a shared one", "not swept", "swept", [own for own in every if own != "Private"])
    calls(rows, "one origin, by descent", "same", "different", ["Descent"])
    calls(rows, "one origin, by gene flow", "same", "different", ["GeneFlow"])
    calls(rows, "two origins", "different", "same", ["Convergence"])
    # An old variant may rise on two haplotypes, and is then rightly called different.
    calls(rows, "one old variant, favoured twice", "same", "different", ["Standing"], has_mark=False)


def pairs(name: str, rows: list[Row], should_reject: tuple[str, ...] = ()) -> None:
    totals = [f"{sum(float(row[column]) for row in rows):.0f}" for column in ("either", "shared", "expected")]
    most = 100 * LEVEL + ERRORS * percent_error(100 * LEVEL, len(rows))
    rates, marks, holds = [], [], True
    for test, record in zip(TESTS, recorded("sharing_pairs", name)[4:6], strict=True):
        rate = percent([float(row[test]) <= LEVEL for row in rows])
        least = least_percent(float(record), len(rows))
        rates.append(f"{rate:.1f}")
        if test not in should_reject:
            marks.append(f"≤ {most:.0f}")
            holds &= rate <= most
        elif least >= 1:
            marks.append(f"≥ {least:.0f}")
            holds &= rate >= least
        else:
            # So low a power gives no mark that could be missed.
            marks.append("more in both than expected")
            holds &= float(totals[1]) > float(totals[2])
    line(name, len(rows), *totals, *rates, ", ".join(marks), holds=holds)


@case
def sharing_pairs() -> None:
    """The percent of pairs with a p-value of at most 0.05, where sharing is only by descent and where it is not."""
    related = trials("related", 40)
    parallel = trials("parallel", 40)
    header("pairs", "number", "loci in either", "in both", "expected", "`p_value`", "`p_convergence`", "marks")
    pairs("related, all", related)
    for name, low, high in [("under 0.1", -1, 0.1), ("0.1 to 0.2", 0.1, 0.2), ("over 0.2", 0.2, 2)]:
        pairs(f"related, FST {name}", [row for row in related if low <= float(row["fst"]) < high])
    pairs("two sweeps in three convergent", [row for row in parallel if not float(row["migrants"])], TESTS)
    pairs("two in three spread by gene flow", [row for row in parallel if float(row["migrants"])], TESTS[:1])
