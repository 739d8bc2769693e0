"""`scan` with no option on awkward genomes. They come from msprime, so the simulator that trains is not its own judge."""

import gzip
from dataclasses import dataclass

import msprime
import numpy as np

from cases import case, header, line
from harness import number, sweeplake

MUTATION = 1.25e-8


@dataclass(frozen=True)
class Setting:
    name: str
    individuals: int = 50
    ploidy: int = 2
    missing: float = 0
    min_maf: float = 0
    phased: bool = True
    # Multiplies the population's size, and divides the length and the strength of selection.
    scale: int = 1
    hotspots: bool = False


SETTINGS = (
    Setting("plain"),
    Setting("10% missing genotypes", missing=0.1),
    Setting("MAF 0.05 filter", min_maf=0.05),
    Setting("unphased", phased=False),
    Setting("haploids", ploidy=1),
    Setting("10 individuals", individuals=10),
    Setting("1,000 individuals", individuals=1000),
    Setting("20 times as diverse", scale=20),
    Setting("hotspots and a cold region", hotspots=True),
)


def recombination(setting: Setting, length: int, rng: np.random.Generator) -> msprime.RateMap:
    """With hotspots, 80% of recombination is in 2-kb blocks 50 kb apart, and 1 Mb has a tenth of the rate."""
    if not setting.hotspots:
        return msprime.RateMap.uniform(length, 1e-8)
    edges = np.arange(0, length + 1, 2000)
    rates = 2e-9 + (rng.random(len(edges) - 1) < 0.04) * rng.exponential(2e-7, len(edges) - 1)
    rates[(edges[:-1] >= 1e6) & (edges[:-1] < 2e6)] /= 10
    return msprime.RateMap(position=edges, rate=rates)


def write_genome(path: str, setting: Setting, length: int, swept: bool, seed: int) -> None:
    rng, size = np.random.default_rng(seed), 10_000 * setting.scale
    models = [msprime.StandardCoalescent()]
    if swept:
        # msprime's s is the homozygote's advantage.
        ends = {"start_frequency": 1 / (2 * size), "end_frequency": 1 - 1 / (2 * size)}
        models.insert(0, msprime.SweepGenicSelection(position=length / 2, s=0.1 / setting.scale, dt=1e-6, **ends))
    trees = msprime.sim_ancestry(
        setting.individuals * setting.ploidy // 2,
        population_size=size,
        recombination_rate=recombination(setting, length, rng),
        model=models,
        random_seed=seed,
    )
    trees = msprime.sim_mutations(trees, MUTATION, model=msprime.BinaryMutationModel(), random_seed=seed)
    with gzip.open(path, "wb", compresslevel=1) as out:
        samples = "\t".join(f"s{i}" for i in range(setting.individuals))
        out.write(f"##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t{samples}\n".encode())
        for variant in trees.variants():
            calls = variant.genotypes.reshape(-1, setting.ploidy)
            if min(calls.mean(), 1 - calls.mean()) < setting.min_maf:
                continue
            text = np.full((len(calls), 2 * setting.ploidy), ord("|" if setting.phased else "/"), np.uint8)
            text[:, 0], text[:, 1::2] = ord("\t"), ord("0") + (calls if setting.phased else np.sort(calls))
            text[rng.random(len(calls)) < setting.missing, 1::2] = ord(".")
            out.write(b"1\t%d\t.\tA\tT\t.\t.\t.\tGT%s\n" % (int(variant.site.position) + 1, text.tobytes()))


@case
def awkward() -> None:
    """A neutral 10 Mb, of which at most 3% may be called a sweep, and one with a hard sweep (s = 0.05) to be found."""
    header("genome", "neutral called a sweep", "P(sweep) at the ten focal SNPs nearest the real one")
    for index, setting in enumerate(SETTINGS):
        length = 10_000_000 // setting.scale
        for swept in (False, True):
            write_genome("genome.vcf.gz", setting, length, swept, 1 + 2 * index + swept)
            sweeplake("--lake", f"lake{index}{swept}", "scan", "genome.vcf.gz", "--only", "sweeps")
        false = number(f"lake{index}False", "SELECT avg(CAST(class <> 'neutral' AS INT)) FROM sweeps")
        # After a frequency filter a sweep may have left no SNP near its site.
        near = f"SELECT p_sweep FROM sweeps ORDER BY abs(pos - {length // 2}) LIMIT 10"
        peak = number(f"lake{index}True", f"SELECT max(p_sweep) FROM ({near})")
        line(setting.name, f"{false:.2%}", f"{peak:.3f}", holds=false <= 0.03 and peak >= 0.9)
