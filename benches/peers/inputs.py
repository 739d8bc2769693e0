"""Simulated inputs, each made once."""

import bisect
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import msprime
import numpy as np
import tskit
from numpy.typing import NDArray

MUTATION, RECOMBINATION, SIZE = 1.25e-8, 1e-8, 10_000
PANEL_SNPS = 50_000
# The allele that is written as a dot.
MISSING = (ord(".") - ord("0")) % 256
# Positions, and each site's haplotypes.
Block = tuple[NDArray[np.int64], NDArray[np.uint8]]


def simulate(sizes: list[int], demography: msprime.Demography, length: int, seed: int) -> tskit.TreeSequence:
    samples = dict(enumerate(sizes))
    trees = msprime.sim_ancestry(
        samples, demography=demography, sequence_length=length, recombination_rate=RECOMBINATION, random_seed=seed
    )
    return msprime.sim_mutations(trees, MUTATION, model=msprime.BinaryMutationModel(), random_seed=seed)


def variable(trees: tskit.TreeSequence) -> Block:
    haplotypes = np.array([variant.genotypes.astype(np.uint8) for variant in trees.variants(copy=False)])
    keep = haplotypes.any(axis=1) & ~haplotypes.all(axis=1)
    return trees.sites_position[keep].astype(np.int64) + 1, haplotypes[keep]


def write_popmap(name: str, sizes: list[int]) -> str:
    populations = np.repeat(np.arange(len(sizes)), sizes)
    Path(f"{name}.tsv").write_text("".join(f"s{index}\tp{own:02}\n" for index, own in enumerate(populations)))
    return f"--popmap {name}.tsv"


def write_cohort(
    name: str, sizes: list[int], blocks: Iterable[Block], polarised: bool = False, breaks: Sequence[int] = ()
) -> str:
    """Writes NAME.vcf.gz and NAME.tsv, and returns the arguments that import them.

    If polarised, REF is ancestral. A new scaffold starts after each of the `breaks`.
    """
    info = b"AA=A" if polarised else b"."
    if not Path(f"{name}.vcf.gz").exists():
        with open("draft", "wb") as out, subprocess.Popen(["bgzip", "-@2"], stdin=subprocess.PIPE, stdout=out) as bgzip:
            assert bgzip.stdin
            columns = "\t".join(f"s{index}" for index in range(sum(sizes)))
            meta = '##fileformat=VCFv4.2\n##contig=<ID=22>\n##FORMAT=<ID=GT,Number=1,Type=String,Description="">\n'
            meta += '##INFO=<ID=AA,Number=1,Type=String,Description="">\n'
            bgzip.stdin.write(f"{meta}#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t{columns}\n".encode())
            text = np.frombuffer(b"\t0|0" * sum(sizes), np.uint8).copy()
            for positions, haplotypes in blocks:
                for pos, row in zip(positions.tolist(), haplotypes + ord("0"), strict=True):
                    text[1::2] = row
                    passed = bisect.bisect_left(breaks, pos)
                    place = b"scaffold%d\t%d" % (passed, pos - breaks[passed - 1]) if passed else b"22\t%d" % pos
                    bgzip.stdin.write(b"%s\t.\tA\tT\t.\tPASS\t%s\tGT%s\n" % (place, info, text.tobytes()))
        Path("draft").rename(f"{name}.vcf.gz")
    return f"{name}.vcf.gz {write_popmap(name, sizes)}"


def split(sizes: list[int], length: int, seed: int = 1) -> Block:
    """Populations that split 500 generations ago."""
    demography = msprime.Demography.isolated_model([SIZE] * (len(sizes) + 1))
    demography.add_population_split(500, derived=list(range(len(sizes))), ancestral=len(sizes))
    return variable(simulate(sizes, demography, length, seed))


def cohort(diploids: int = 500, populations: int = 5, megabases: int = 100) -> str:
    """A simulation of 5 Mb is laid end to end."""
    sizes = [diploids // populations] * populations

    def blocks() -> Iterator[Block]:
        positions, haplotypes = split(sizes, 5_000_000)
        yield from ((positions + start, haplotypes) for start in range(0, megabases * 1_000_000, 5_000_000))

    return write_cohort(f"cohort-{diploids}-{populations}-{megabases}", sizes, blocks())


def panel_snps(haplotypes: int) -> Block:
    """The first 50,000 SNPs of one neutral population."""
    path = Path(f"panel-{haplotypes}.trees")
    if not path.exists():
        # Watterson's expectation, and a twentieth to spare.
        per_base = 4 * SIZE * MUTATION * (1 / np.arange(1, haplotypes)).sum()
        length = int(1.05 * PANEL_SNPS / per_base)
        simulate([haplotypes // 2], msprime.Demography.isolated_model([SIZE]), length, 1).dump(path)
    positions, alleles = variable(tskit.load(path))
    assert len(positions) >= PANEL_SNPS
    return positions[:PANEL_SNPS], alleles[:PANEL_SNPS]


def panel(haplotypes: int, copies: int = 1) -> str:
    """Those SNPs, polarised, and laid end to end `copies` times."""

    def blocks() -> Iterator[Block]:
        positions, alleles = panel_snps(haplotypes)
        yield from ((positions + copy * positions[-1], alleles) for copy in range(copies))

    return write_cohort(f"panel-{haplotypes}-{copies}", [haplotypes // 2], blocks(), polarised=True)


def chromosome_22() -> str:
    """2,504 diploids in 26 growing populations on five continents: 35 independent megabases, end to end."""
    demography, sizes = msprime.Demography(), [97] * 8 + [96] * 18
    for _ in sizes:
        demography.add_population(initial_size=300_000, growth_rate=0.012)
    groups = np.array_split(np.arange(len(sizes)), 5)
    for group in groups:
        continent = demography.add_population(initial_size=60_000, growth_rate=0.002)
        demography.add_population_split(200, derived=group.tolist(), ancestral=continent.name)
    root = demography.add_population(initial_size=SIZE)
    demography.add_population_split(1500, derived=list(range(len(sizes), root.id)), ancestral=root.name)

    def blocks() -> Iterator[Block]:
        for megabase in range(35):
            positions, haplotypes = variable(simulate(sizes, demography, 1_000_000, megabase + 1))
            yield positions + (16 + megabase) * 1_000_000, haplotypes

    return write_cohort("chromosome22", sizes, blocks())


def ten_million() -> str:
    """PLINK files of 10 million SNPs, 100 bases apart, in 26 populations of 4 diploids, and their covariate.

    Each run of 2,000 SNPs repeats 40 patterns of calls, which spares most of the fits and none of the rows.
    """
    rng, populations, each = np.random.default_rng(1), 26, 4
    Path("ten.fam").write_text(
        "".join(f"p{index // each:02} s{index} 0 0 0 -9\n" for index in range(populations * each))
    )
    Path("ten.tsv").write_text(
        "population\theat\n" + "".join(f"p{at:02}\t{rng.normal()}\n" for at in range(populations))
    )
    if not Path("ten.bed").exists():
        with open("draft", "wb") as bed, open("ten.bim", "w") as bim:
            bed.write(b"\x6c\x1b\x01")
            for chrom in range(1, 21):
                bim.writelines(f"{chrom}\t.\t0\t{pos}\tT\tA\n" for pos in range(100, 50_000_001, 100))
                ancestral = rng.uniform(0.05, 0.95, (10_000, 1))
                frequencies = rng.beta(9 * ancestral, 9 * (1 - ancestral), (10_000, populations))
                codes = np.array([0, 2, 3], np.uint8)[rng.binomial(2, frequencies.repeat(each, axis=1))]
                patterns = (codes.reshape(10_000, -1, 4) << np.array([0, 2, 4, 6], np.uint8)).sum(2, np.uint8)
                bed.write(patterns[np.arange(500_000) // 2000 * 40 + rng.integers(40, size=500_000)].tobytes())
        Path("draft").rename("ten.bed")
    Path("ten.map").write_text("".join(f"s{index} p{index // each:02}\n" for index in range(populations * each)))
    return "ten.bed --popmap ten.map"
