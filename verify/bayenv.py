"""The experiments of Coop et al. (2010). The paper's are on human data; these are on a simulated chain of continents."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cases import case, header, line
from harness import number, rows, sweeplake

Array = NDArray[np.float64]
CONTINENTS, EACH, COPIES = 5, 4, 40
# The paper's, so that the figures can be compared with its own.
PRIOR = "--beta-max 0.1"
POPULATIONS = CONTINENTS * EACH
CONTINENT = np.repeat(np.arange(CONTINENTS), EACH)


def drift(frequencies: Array, fst: float, rng: np.random.Generator) -> Array:
    """Balding and Nichols' beta, which is not the normal that the method assumes."""
    clipped = np.clip(frequencies, 1e-6, 1 - 1e-6)
    return rng.beta(clipped * (1 / fst - 1), (1 - clipped) * (1 / fst - 1))


def serial_founders(snps: int, rng: np.random.Generator) -> Array:
    """Each continent is founded from the one before, and its populations from it."""
    ancestors = [rng.uniform(0.05, 0.95, snps)]
    for _ in range(CONTINENTS - 1):
        ancestors.append(drift(ancestors[-1], 0.05, rng))
    return np.column_stack([drift(ancestors[continent], 0.02, rng) for continent in CONTINENT])


def covariance(populations: int) -> Array:
    steps = np.abs(np.subtract.outer(np.arange(populations), np.arange(populations)))
    return np.asarray(0.08 * 0.7**steps)


def from_the_model(snps: int, omega: Array, rng: np.random.Generator) -> Array:
    eps = rng.random((snps, 1))
    return np.asarray(eps + np.sqrt(eps * (1 - eps)) * rng.multivariate_normal(np.zeros(len(omega)), omega, snps))


def store(lake: str, frequencies: Array, rng: np.random.Generator) -> None:
    copies = rng.binomial(COPIES, np.clip(frequencies, 0, 1))
    np.savetxt(f"{lake}.geno", np.stack([copies, COPIES - copies], axis=2).reshape(len(copies), -1), "%d")
    sweeplake("--lake", lake, "import", f"{lake}.geno")


def write_covariates(path: str, columns: dict[str, Array]) -> None:
    table = np.column_stack(list(columns.values()))
    lines = [f"pop{index}\t" + "\t".join(map(str, values)) for index, values in enumerate(table, 1)]
    Path(path).write_text("\n".join(["\t".join(["population", *columns]), *lines]))


def climate(rng: np.random.Generator) -> dict[str, Array]:
    """One covariate follows the structure, as latitude does; one does not, as summer rain; one is a continent."""
    columns = {"latitude": CONTINENT + rng.normal(0, 0.5, POPULATIONS), "rain": rng.normal(size=POPULATIONS)}
    columns["continent"] = (CONTINENT == 2).astype(float)
    write_covariates("climate.tsv", columns)
    return columns


def timed(*arguments: object) -> float:
    started = time.monotonic()
    sweeplake(*arguments)
    return time.monotonic() - started


@case
def spike_in() -> None:
    """Power at a 5% cutoff, on 4,000 SNPs in 20 populations of 20 diploids. Its standard error is at most 0.008."""
    rng = np.random.default_rng(1)
    store("founders", serial_founders(4000, rng), rng)
    covariates = climate(rng)
    found = rows(*f"--lake founders power --covariates climate.tsv --effects 0.05,0.1 --sites 4000 {PRIOR}".split())
    statistics = ("bayes_factor", "spearman", "regression", "regression_pcs", "fst")
    header("covariate", "effect", *statistics)
    for covariate in covariates:
        for effect in ("0.05", "0.1"):
            own = [row for row in found if (row["covariate"], row["effect"]) == (covariate, effect)]
            power = {row["statistic"]: float(row["power"]) for row in own}
            cells = (f"{power[name]:.2f}" if name in power else "" for name in statistics)
            line(covariate, effect, *cells, holds=power["bayes_factor"] >= max(power.values()) - 0.02)


@case
def null_factors() -> None:
    """Bayes factors of 20,000 neutral SNPs. Under the model their mean is 1, whatever the covariate."""
    rng = np.random.default_rng(2)
    covariates = climate(rng)
    header("data", "covariate", "mean", "median", "above 3", "above 10", "mean XtX / K")
    model = from_the_model(20_000, covariance(POPULATIONS), rng)
    for lake, frequencies in {"model": model, "continents": serial_founders(20_000, rng)}.items():
        store(lake, frequencies, rng)
        sweeplake(*f"--lake {lake} env --covariates climate.tsv {PRIOR}".split())
        xtx = number(lake, "SELECT avg(xtx) FROM xtx") / POPULATIONS
        for covariate in covariates:
            query = f"SELECT log10_bf FROM bayes_factors WHERE covariate = '{covariate}' AND log10_bf IS NOT NULL"
            factors = 10 ** np.array([float(row["log10_bf"]) for row in rows("--lake", lake, "sql", query)])
            shares = (f"{np.mean(factors > least):.2%}" for least in (3, 10))
            cells = (f"{factors.mean():.2f}", f"{np.median(factors):.2f}", *shares, f"{xtx:.3f}")
            line(lake, covariate, *cells, holds=lake != "model" or bool(0.8 < factors.mean() < 1.2))


def distance(lake: str, run: str, truth: Array) -> float:
    """Foerstner and Moonen's, of a run's covariance from the truth."""
    order = "CAST(substr(population_a, 4) AS INT), CAST(substr(population_b, 4) AS INT)"
    entries = rows("--lake", lake, "sql", f"SELECT covariance FROM omega WHERE run = '{run}' ORDER BY {order}")
    omega = np.array([float(row["covariance"]) for row in entries]).reshape(truth.shape)
    return float(np.sqrt(np.sum(np.log(np.linalg.eigvals(np.linalg.solve(truth, omega)).real) ** 2)))


def against_default(lake: str, run: str, holds: Callable[[str, Array], bool]) -> None:
    """A run's log10 Bayes factors less those of the default run. `holds` is given a band, and its gaps' sizes."""
    header("method", "log10 BF", "values", "mean difference", "median size", "largest", "marked converged")
    for name, band in {"below 1": "< 1", "1 to 2": "BETWEEN 1 AND 2", "above 2": "> 2"}.items():
        query = (
            "SELECT b.log10_bf - a.log10_bf AS d, b.converged FROM bayes_factors AS a JOIN bayes_factors AS b "
            f"USING (site, covariate) WHERE a.run = 'default' AND b.run = '{run}' AND a.log10_bf {band}"
        )
        found = rows("--lake", lake, "sql", query)
        gaps = np.array([float(row["d"]) for row in found])
        converged = np.mean([row["converged"] == "true" for row in found])
        sizes = (f"{np.median(abs(gaps)):.3f}", f"{abs(gaps).max():.2f}")
        line(run, name, len(gaps), f"{gaps.mean():+.3f}", *sizes, f"{converged:.0%}", holds=holds(name, abs(gaps)))


@case
def probe() -> None:
    """The probe against the default: 300 SNPs in 120 populations, a tenth with an effect of one of 20 covariates."""
    rng, truth = np.random.default_rng(5), covariance(120)
    covariates = {f"c{index}": rng.normal(size=len(truth)) for index in range(20)}
    write_covariates("twenty.tsv", covariates)
    frequencies = from_the_model(300, truth, rng)
    frequencies[::10] += np.linspace(0.01, 0.06, 30)[:, None] * covariates["c0"]
    store("probed", frequencies, rng)
    np.savetxt("omega.txt", truth)
    command = f"--lake probed env --covariates twenty.tsv --omega omega.txt {PRIOR}".split()
    print(f"{timed(*command):.1f} s, and {timed(*command, '--probe', '--run', 'probe'):.1f} s with the probe\n")
    against_default("probed", "probe", lambda _, gaps: bool(gaps.max() < 0.05))


@case
def chain() -> None:
    """MCMC at 100,000 iterations against the default: 3,000 SNPs, a tenth with an effect of 0.1."""
    rng, truth = np.random.default_rng(3), covariance(POPULATIONS)
    rain, frequencies = climate(rng)["rain"], from_the_model(3000, truth, rng)
    store("neutral", frequencies, rng)
    frequencies[::10] += 0.1 * (rain - rain.mean()) / rain.std(ddof=1)
    store("spiked", frequencies, rng)
    np.savetxt("omega.txt", truth)
    for run, method in {"default": "", "mcmc": "--method mcmc"}.items():
        options = f"--omega omega.txt {PRIOR} --run {run} {method}"
        sweeplake(*f"--lake spiked env --covariates climate.tsv {options}".split())
    against_default("spiked", "mcmc", lambda band, gaps: band != "below 1" or bool(np.median(gaps) < 0.02))
    print()
    header("fit of the covariance to the neutral SNPs", "distance from the truth", "converged")
    for run in ("ep", "mcmc"):
        sweeplake("--lake", "neutral", "env", "--method", run, "--run", run)
        settled = number("neutral", f"SELECT min(CAST(converged AS INT)) FROM omega WHERE run = '{run}'")
        line(run, f"{distance('neutral', run, truth):.2f}", "yes" if settled else "no")


@case
def many() -> None:
    """Seconds for 100 covariates in 20 populations, and for 200 populations."""
    rng = np.random.default_rng(4)
    header("work", "seconds", "mean XtX / K", "fits that did not converge")
    store("twenty", from_the_model(2000, covariance(POPULATIONS), rng), rng)
    store("wide", from_the_model(600, covariance(200), rng), rng)
    write_covariates("many.tsv", {f"c{index}": rng.normal(size=POPULATIONS) for index in range(100)})
    write_covariates("wide.tsv", {"c": rng.normal(size=200)})
    store("full", from_the_model(10_000, covariance(200), rng), rng)
    for name, lake, options, size in (
        ("2,000 SNPs, 100 covariates", "twenty", "--covariates many.tsv", POPULATIONS),
        ("600 SNPs, 200 populations, with the fit of the covariance", "wide", "--covariates wide.tsv", 200),
        ("the same for 10,000 SNPs", "full", "--covariates wide.tsv", 200),
    ):
        seconds = timed("--lake", lake, "env", *options.split())
        failed = number(lake, "SELECT count(*) FROM bayes_factors WHERE NOT converged")
        mean = number(lake, "SELECT avg(xtx) FROM xtx") / size
        line(
            name,
            f"{seconds:.1f}",
            f"{mean:.2f}",
            int(failed),
            holds=failed == 0 and abs(mean - 1) < 0.03,
        )
