"""sweeplake beside a peer, on the same input and threads."""

import gzip
import re
import shlex
from functools import partial
from pathlib import Path

import msprime
import numpy as np

import inputs
from cases import case, line
from measure import Cost, afresh, best, compare, comparison_header, on_processor, peer, run, select


@case
def plink() -> None:
    """500 diploids in 5 populations, on two threads. plink2 gives the pairs' FST; sweeplake also ranks each site."""
    files = inputs.cohort()
    vcf, _, popmap = files.split()
    Path("pheno.txt").write_text("#IID\tPOP\n" + Path(popmap).read_text())
    plink2, fst = "plink2 --threads 2 --memory 4000", "--pheno pheno.txt --fst POP method=wc"
    afresh("stored", f"import {files}")
    run(f"{plink2} --vcf {vcf} --make-pgen --out stored", f"bcftools view -Ob -o stored.bcf {vcf}")
    whole = best(
        lambda: afresh("lake", f"import {files} --threads 2", "fst --threads 2"),
        lambda: run(f"{plink2} --vcf {vcf} {fst}"),
    )
    again = best(
        lambda: afresh("lake", "fst --threads 2", base="stored"),
        lambda: run(f"{plink2} --pfile stored {fst}"),
        lambda: run(f"{plink2} --pfile stored {fst} report-variants"),
    )
    ours = np.array(
        [row["fst"] for row in select("lake", "SELECT fst FROM fst_pairs ORDER BY population_a, population_b")], float
    )
    gap = abs(ours / np.loadtxt("plink2.fst.summary", usecols=2) - 1).max()
    agreement, sites = (
        (f"pairs within {gap:.0e}", bool(gap < 1e-5)),
        select("lake", "SELECT sum(sites) AS n FROM contigs")[0]["n"],
    )
    comparison_header()
    compare(f"VCF of {int(sites):,} SNPs to stored genotypes and FST", whole[0], "plink2", whole[1], 3.5, agreement)
    compare("FST again", again[0], "plink2 on .pgen", again[1], 2, agreement)
    compare("the same", again[0], "with each site's FST", again[2], 3, agreement)
    size, bcf = sum(path.stat().st_size for path in Path("stored").rglob("*")), Path("stored.bcf").stat().st_size
    line(
        "stored genotypes",
        f"{size / 1e6:.1f} MB",
        "BCF",
        f"{bcf / 1e6:.1f} MB",
        f"{bcf / size:.2f}",
        1 if size <= bcf else "1, **missed**",
        "",
    )


@case
def plink_files() -> None:
    """The same cohort from PLINK's own files, and back to VCF, in processor time on one thread."""
    vcf, _, popmap = inputs.cohort().split()
    Path("pheno.txt").write_text("#IID\tPOP\n" + Path(popmap).read_text())
    plink2 = "plink2 --threads 1 --memory 4000"
    run(f"{plink2} --vcf {vcf} --make-pgen --out stored", f"{plink2} --pfile stored --make-bed --out stored")

    def to_fst(file: str, option: str) -> None:
        steps = (f"import {file} --popmap {popmap} --threads 1", "fst --threads 1")
        fst = f"{plink2} {option} stored --pheno pheno.txt --fst POP method=wc report-variants zs"
        ours, theirs = best(
            lambda: on_processor(lambda: afresh("lake", *steps)), lambda: on_processor(lambda: run(fst))
        )
        pairs = select("lake", "SELECT fst FROM fst_pairs ORDER BY population_a, population_b")
        gap = abs(
            np.array([row["fst"] for row in pairs], float) / np.loadtxt("plink2.fst.summary", usecols=2) - 1
        ).max()
        agreement = (f"pairs within {gap:.0e}", bool(gap < 1e-5))
        compare(f"{Path(file).suffix} to stored genotypes and each site's FST", ours, "plink2", theirs, 2, agreement)

    def calls(file: str) -> str:
        return run(f"sh -c 'grep -v ^## {file} | cut -f 1,2,4,5,10- | cksum'").printed

    comparison_header()
    to_fst("stored.bed", "--bfile")
    to_fst("stored.pgen", "--pfile")
    ours, theirs = best(
        lambda: on_processor(lambda: run("sweeplake -q --lake lake --threads 1 export --format vcf -o ours.vcf")),
        lambda: on_processor(lambda: run(f"{plink2} --pfile stored --export vcf --out theirs")),
    )
    same = calls("ours.vcf") == calls("theirs.vcf")
    compare("export to VCF", ours, "plink2", theirs, 1, ("the same calls" if same else "other calls", same))
    Path("ours.vcf").unlink()
    Path("theirs.vcf").unlink()


@case
def simulation() -> None:
    """A replicate of 100 haplotypes over 1.1 Mb, on one thread."""
    comparison_header()
    for kind in ("neutral", "hard"):
        ours = run(f"sweeplake -q simulate sweeps --class {kind} --replicates 300 --threads 1 -o sweeps.ms").per(300)
        theirs = peer("msprime", kind, 150).per(150)
        a, b = np.array(re.findall(r"segsites: (\d+)", Path("sweeps.ms").read_text()), float), np.load("answer.npy")
        z = (a.mean() - b.mean()) / np.sqrt(a.var() / len(a) + b.var() / len(b))
        compare(
            kind,
            ours,
            "msprime",
            theirs,
            12,
            (f"{a.mean():.0f} and {b.mean():.0f} SNPs (z = {z:.1f})", bool(abs(z) < 4)),
        )


@case
def statistics() -> None:
    """The paper's six statistics for a replicate in memory, on one thread."""
    run("sweeplake -q simulate sweeps --class neutral --replicates 30 -o sweeps.ms")
    values = [
        float(row.split()[3]) for row in run("sweeplake -q features sweeps.ms --stats paper").printed.splitlines()[1:]
    ]
    ours, theirs = run("time_statistics"), peer("allel", "sweeps.ms")
    gap = abs(np.array(values) - np.load("answer.npy").ravel()).max()
    comparison_header()
    compare(
        "six statistics",
        Cost(float(ours.printed), ours.megabytes),
        "scikit-allel",
        theirs,
        200,
        (f"within {gap:.0e}", bool(gap < 1e-5)),
    )


@case
def tmrca() -> None:
    """384 pairs of 100 haplotypes over 10 Mb, in processor time, each given the true rates and a constant size."""
    trees = inputs.simulate([50], msprime.Demography.isolated_model([inputs.SIZE]), 10_000_000, 1)
    positions, haplotypes = inputs.variable(trees)
    with gzip.open("asmc.hap.gz", "wt") as out:
        out.writelines(
            f"22 s{pos} {pos} A T {' '.join(map(str, row))}\n"
            for pos, row in zip(positions, haplotypes.tolist(), strict=True)
        )
    Path("asmc.map").write_text(
        "".join(f"22\ts{pos}\t{pos * inputs.RECOMBINATION * 100:.8f}\t{pos}\n" for pos in positions)
    )
    Path("asmc.samples").write_text(
        "ID_1 ID_2 missing\n0 0 0\n" + "".join(f"s{index} s{index} 0\n" for index in range(50))
    )
    minor = np.minimum(haplotypes.mean(axis=1), 1 - haplotypes.mean(axis=1))
    Path("asmc.frq").write_text(
        "CHR SNP A1 A2 MAF NCHROBS\n" + "".join(f"22 s{at} A T {maf} 100\n" for at, maf in enumerate(minor))
    )
    afresh("stored", f"import {inputs.write_cohort('pairs', [50], [(positions, haplotypes)])}")

    command = (
        f"tmrca --pairs 384 --no-learning --mutation-rate {inputs.MUTATION} --recombination-rate {inputs.RECOMBINATION}"
    )
    afresh("lake", f"{command} --keep-pairs", base="stored")
    loci = np.arange(100, len(positions) - 100, 200)
    first, second = (f"2 * CAST(substr(sample_{side}, 2) AS INT) + copy_{side}" for side in "ab")
    at = f"(VALUES {', '.join(f'({pos})' for pos in positions[loci])}) AS loci (pos)"
    query = f"SELECT {first} AS a, {second} AS b, tmrca FROM tmrca JOIN {at} ON pos BETWEEN start_pos AND end_pos ORDER BY a, b, pos"
    found = np.array([list(row.values()) for row in select("lake", query)], float).reshape(-1, len(loci), 3)
    pairs = found[:, 0, :2].astype(int)
    np.save("pairs.npy", pairs)
    truth = np.array([[tree.tmrca(a, b) for a, b in pairs] for tree in map(trees.at, positions[loci] - 1)]).T
    ours, theirs = best(
        lambda: on_processor(lambda: afresh("lake", f"{command} --threads 1", base="stored")),
        lambda: peer("asmc", "asmc"),
        repeats=3,
    )
    errors = [
        np.sqrt(np.mean(np.log(times / truth) ** 2)) for times in (found[:, :, 2], np.load("answer.npy")[:, loci])
    ]
    comparison_header()
    compare(
        "pairwise TMRCA",
        ours,
        "ASMC",
        theirs,
        12,
        (f"RMSE of ln TMRCA {errors[0]:.3f} and {errors[1]:.3f}", bool(errors[0] <= errors[1])),
    )


def counts_lake(snps: int) -> str:
    """Counts from the null model in 20 populations, and the options that give its covariance and 3 covariates."""
    rng, omega = np.random.default_rng(1), 0.08 * 0.7 ** abs(np.subtract.outer(np.arange(20), np.arange(20)))
    eps = rng.random((snps, 1))
    copies = rng.binomial(
        40, np.clip(eps + np.sqrt(eps * (1 - eps)) * rng.multivariate_normal(np.zeros(20), omega, snps), 0, 1)
    )
    np.savetxt("counts.geno", np.stack([copies, 40 - copies], axis=2).reshape(snps, -1), "%d")
    np.savetxt("omega.txt", omega)
    np.savetxt("covariates.txt", rng.normal(size=(3, 20)))
    afresh("counts", "import counts.geno")
    return "--omega omega.txt --covariates covariates.txt"


@case
def bayes_factors() -> None:
    """A SNP in 20 populations with 3 covariates, on one thread, beside sweeplake's own chain of 100,000 iterations."""
    env = f"env {counts_lake(5000)} --beta-max 0.1 --threads 1"
    ours, theirs = best(
        lambda: afresh("lake", env, base="counts"),
        lambda: run(f"sweeplake -q {env} --method mcmc --run mcmc"),
        repeats=2,
    )
    query = (
        "SELECT median(abs(a.log10_bf - b.log10_bf)) AS gap FROM bayes_factors AS a JOIN bayes_factors AS b "
        "USING (site, covariate) WHERE a.run = 'default' AND b.run = 'mcmc'"
    )
    gap = float(select("lake", query)[0]["gap"])
    comparison_header()
    compare(
        "Bayes factors",
        ours.per(5000),
        "--method mcmc",
        theirs.per(5000),
        100,
        (f"median gap {gap:.3f} in log10", gap < 0.02),
    )


def evidence(lake: str) -> None:
    """Every column is summed, so that neither engine can skip one. Then `scan` stores the view."""
    numbers = ["p_sweep", "tsel_score", "max_fst", "max_log10_bf", "max_xtx"]
    sums = ", ".join(f"sum({name}) AS {name}_sum, sum({name}_rank) AS {name}_ranks" for name in numbers)
    query = f"SELECT count(*) AS n, count(*) FILTER (WHERE sweep_class = 'hard') AS hard, {sums} FROM evidence"
    ask = partial(run, f"sweeplake --lake {lake} sql --threads 2 --format tsv {shlex.quote(query)}")
    live, theirs = best(ask, lambda: peer("duckdb", lake, query), repeats=2)
    run(f"sweeplake --quiet --lake {lake} scan --only fst,env")
    comparison_header()
    for work, ours in (("the view `evidence`", live), ("the same after `scan`", best(ask)[0])):
        gap = abs(np.array(ours.printed.splitlines()[1].split(), float) / np.load("answer.npy") - 1).max()
        compare(work, ours, "DuckDB", theirs, 2, (f"sums within {gap:.0e}", bool(gap < 1e-9)))
