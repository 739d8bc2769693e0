"""`scan` with no option on awkward genomes. They come from msprime, so the simulator that trains is not its own judge."""

import gzip
import subprocess
from dataclasses import dataclass

import msprime
import numpy as np
import numpy.typing as npt

from cases import case, header, line
from harness import number, sweeplake

MUTATION = 1.25e-8
# Imputation copies from a panel of this many diploids, in blocks of this many SNPs.
PANEL, BLOCK = 100, 200
CALLED = "SELECT avg(CAST(class <> 'neutral' AS INT)) FROM sweeps"
Alleles = npt.NDArray[np.int32]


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
    singletons_lost: float = 0
    # The share of SNPs that is typed, if the others are imputed.
    typed: float = 1
    # The chance that an individual's phase switches at a heterozygous SNP.
    switches: float = 0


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
    Setting("no singletons", singletons_lost=1),
    Setting("70% of singletons lost, 10 individuals", singletons_lost=0.7, individuals=10),
    Setting("imputed from a tenth of the SNPs", typed=0.1),
    Setting("5% phase switches", switches=0.05),
    Setting("imputed, 2% switches, 20 times as diverse", typed=0.1, switches=0.02, scale=20),
)


def recombination(setting: Setting, length: int, rng: np.random.Generator) -> msprime.RateMap:
    """With hotspots, 80% of recombination is in 2-kb blocks 50 kb apart, and 1 Mb has a tenth of the rate."""
    if not setting.hotspots:
        return msprime.RateMap.uniform(length, 1e-8)
    edges = np.arange(0, length + 1, 2000)
    rates = 2e-9 + (rng.random(len(edges) - 1) < 0.04) * rng.exponential(2e-7, len(edges) - 1)
    rates[(edges[:-1] >= 1e6) & (edges[:-1] < 2e6)] /= 10
    return msprime.RateMap(position=edges, rate=rates)


def impute(alleles: Alleles, panel: Alleles, typed: npt.NDArray[np.bool_]) -> None:
    """In each block of SNPs, a haplotype takes its untyped alleles from the panel's nearest at the typed ones."""
    for start in range(0, len(alleles), BLOCK):
        own, theirs, known = (rows[start : start + BLOCK] for rows in (alleles, panel, typed))
        nearest = (own[known][:, :, None] != theirs[known][:, None, :]).sum(axis=0).argmin(axis=1)
        own[~known] = theirs[~known][:, nearest]


def switch_phase(alleles: Alleles, rate: float, rng: np.random.Generator) -> None:
    pairs = alleles.reshape(len(alleles), -1, 2)
    switches = (pairs[:, :, 0] != pairs[:, :, 1]) & (rng.random(pairs.shape[:2]) < rate)
    swapped = switches.cumsum(axis=0) % 2 == 1
    pairs[swapped] = pairs[swapped][:, ::-1]


def write_genome(path: str, setting: Setting, length: int, swept: bool, seed: int) -> None:
    rng, size = np.random.default_rng(seed), 10_000 * setting.scale
    haplotypes = setting.individuals * setting.ploidy
    models = [msprime.StandardCoalescent()]
    if swept:
        # msprime's s is the homozygote's advantage.
        ends = {"start_frequency": 1 / (2 * size), "end_frequency": 1 - 1 / (2 * size)}
        models.insert(0, msprime.SweepGenicSelection(position=length / 2, s=0.1 / setting.scale, dt=1e-6, **ends))
    trees = msprime.sim_ancestry(
        haplotypes // 2 + (PANEL if setting.typed < 1 else 0),
        population_size=size,
        recombination_rate=recombination(setting, length, rng),
        model=models,
        random_seed=seed,
    )
    trees = msprime.sim_mutations(trees, MUTATION, model=msprime.BinaryMutationModel(), random_seed=seed)
    simulated = trees.genotype_matrix()
    alleles = simulated[:, :haplotypes].copy()
    if setting.typed < 1:
        impute(alleles, simulated[:, haplotypes:], rng.random(len(alleles)) < setting.typed)
    if setting.switches:
        switch_phase(alleles, setting.switches, rng)
    with gzip.open(path, "wb", compresslevel=1) as out:
        samples = "\t".join(f"s{i}" for i in range(setting.individuals))
        out.write(f"##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t{samples}\n".encode())
        for position, row in zip(trees.sites_position, alleles, strict=True):
            calls = row.reshape(-1, setting.ploidy)
            minor = min(row.sum(), haplotypes - row.sum())
            if minor < setting.min_maf * haplotypes or (minor == 1 and rng.random() < setting.singletons_lost):
                continue
            text = np.full((len(calls), 2 * setting.ploidy), ord("|" if setting.phased else "/"), np.uint8)
            text[:, 0], text[:, 1::2] = ord("\t"), ord("0") + (calls if setting.phased else np.sort(calls))
            text[rng.random(len(calls)) < setting.missing, 1::2] = ord(".")
            out.write(b"1\t%d\t.\tA\tT\t.\t.\t.\tGT%s\n" % (int(position) + 1, text.tobytes()))


@case
def awkward() -> None:
    """A neutral 10 Mb, of which at most 3% may be called a sweep, and one with a hard sweep (s = 0.05) to be found."""
    header("genome", "neutral called a sweep", "P(sweep) at the ten focal SNPs nearest the real one")
    for index, setting in enumerate(SETTINGS):
        length = 10_000_000 // setting.scale
        for swept in (False, True):
            write_genome("genome.vcf.gz", setting, length, swept, 1 + 2 * index + swept)
            sweeplake("--lake", f"lake{index}{swept}", "scan", "genome.vcf.gz", "--only", "sweeps")
        false = number(f"lake{index}False", CALLED)
        # After a frequency filter a sweep may have left no SNP near its site.
        near = f"SELECT p_sweep FROM sweeps ORDER BY abs(pos - {length // 2}) LIMIT 10"
        peak = number(f"lake{index}True", f"SELECT max(p_sweep) FROM ({near})")
        line(setting.name, f"{false:.2%}", f"{peak:.3f}", holds=false <= 0.03 and peak >= 0.9)


def classify_short(setting: Setting, swept: bool, seed: int, query: str) -> float | None:
    """The query's value on the calls of 2 Mb, or None if they are withheld."""
    lake = f"short{seed}"
    write_genome("genome.vcf.gz", setting, 2_000_000, swept, seed)
    sweeplake("--lake", lake, "import", "genome.vcf.gz")
    command = ["sweeplake", "--lake", lake, "classify"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if "calls are withheld" in done.stderr:
        return None
    done.check_returncode()
    return number(lake, query)


@case
def short() -> None:
    """Inputs of 2 Mb. None that is neutral may be over a third swept, and no sweep may pass for neutral."""
    header("genome", "neutral called a sweep", "largest P(sweep) of a real one")
    untidy = Setting("no singletons, 5% phase switches", singletons_lost=1, switches=0.05)
    for first, setting in ((100, Setting("plain")), (200, untidy)):
        shares = [classify_short(setting, False, first + index, CALLED) for index in range(4)]
        peaks = [
            classify_short(setting, True, first + index, "SELECT max(p_sweep) FROM sweeps") for index in range(4, 8)
        ]
        line(
            setting.name,
            ", ".join("withheld" if share is None else f"{share:.1%}" for share in shares),
            ", ".join("withheld" if peak is None else f"{peak:.2f}" for peak in peaks),
            holds=all(share is None or share <= 1 / 3 for share in shares)
            and all(peak is None or peak >= 0.5 for peak in peaks)
            and any(peaks),
        )
