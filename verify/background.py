"""Background selection, simulated forwards with SLiM, should be called neutral."""

import os
import subprocess
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import msprime
import numpy as np
import pyslim
import tskit

from cases import case, header, line
from classifier import PAPER, confusion, model

LENGTH, REPLICATES = 1_100_000, 40
# A tenth of the paper's 10,000 diploids, with rates and effects ten times as large.
SIZE, SCALE = 1000, 10
MUTATION, RECOMBINATION = 1.25e-8 * SCALE, 1e-8 * SCALE
GENE = (544_500, 555_499)
# The first and last base of an element, and the share of its mutations that is deleterious.
Element = tuple[int, int, float]


def scattered(rng: np.random.Generator) -> list[Element]:
    """Elements of 200 bases at random places, 5% of the region as in humans."""
    starts = 200 * np.sort(rng.choice(LENGTH // 200, LENGTH // 4000, replace=False))
    return [(int(start), int(start) + 199, 0.75) for start in starts]


def gene() -> list[Element]:
    """UTRs of 200 and 800 bases around ten exons of 100, with introns of 1,000 between."""
    parts = [(200, 0.5), *[(100, 0.75), (1000, 0.1)] * 9, (100, 0.75), (800, 0.5)]
    ends = GENE[0] + np.cumsum([length for length, _ in parts])
    return [(int(end) - length, int(end) - 1, share) for end, (length, share) in zip(ends, parts, strict=True)]


def replicate(setting: str, seed: int) -> str:
    """One replicate in ms format. SLiM places only the deleterious mutations."""
    rng, path = np.random.default_rng(seed), Path(f"{setting}{seed}")
    elements = scattered(rng) if setting == "scattered" else gene()
    effects = f'"g", {-0.0294 * SCALE}, 0.184' if setting == "scattered" else f'"f", {-0.1 * SCALE}'
    rates = [RECOMBINATION, RECOMBINATION / (100 if setting == "cold" else 1), RECOMBINATION]
    ends = [GENE[0] - 1, GENE[1], LENGTH - 1]
    mutation_ends = [end for _, end, _ in elements[:-1]] + [LENGTH - 1]

    def vector(values: list[float] | list[int]) -> str:
        return f"c({', '.join(map(str, values))})"

    path.write_text(f"""
        initialize() {{
            initializeTreeSeq();
            initializeMutationType("m1", 0.5, {effects});
            initializeGenomicElementType("g1", m1, 1);
            initializeGenomicElement(g1, {vector([e[0] for e in elements])}, {vector([e[1] for e in elements])});
            initializeMutationRate({vector([MUTATION * e[2] for e in elements])}, {vector(mutation_ends)});
            initializeRecombinationRate({vector(rates)}, {vector(ends)});
        }}
        1 early() {{ sim.addSubpop("p1", {SIZE}); }}
        {4 * SIZE} late() {{ sim.treeSeqOutput("{path}.trees"); }}
    """)
    subprocess.run(["slim", "-s", str(seed), str(path)], stdout=subprocess.DEVNULL, check=True)
    trees = tskit.load(f"{path}.trees")
    nodes = [node for i in rng.choice(SIZE, 50, replace=False) for node in trees.individual(int(i)).nodes]
    with warnings.catch_warnings(action="ignore"):
        trees = trees.simplify(nodes, keep_input_roots=True)
        genetic_map = msprime.RateMap(position=[0, *(end + 1 for end in ends)], rate=rates)
        trees = pyslim.recapitate(trees, ancestral_Ne=SIZE, recombination_rate=genetic_map, random_seed=seed).simplify()
    neutral = np.full(LENGTH // 100, MUTATION)
    for start, end, share in elements:
        neutral[start // 100 : end // 100 + 1] *= 1 - share
    mutation_map = msprime.RateMap(position=np.arange(0, LENGTH + 1, 100), rate=neutral)
    trees = msprime.sim_mutations(trees, mutation_map, discrete_genome=False, keep=True, random_seed=seed)
    positions = " ".join(f"{position / LENGTH:.9f}" for position in trees.sites_position)
    haplotypes = "\n".join("".join(map(str, row)) for row in (trees.genotype_matrix().T > 0).astype(int))
    return f"\n//\nsegsites: {trees.num_sites}\npositions: {positions}\n{haplotypes}\n"


@case
def background() -> None:
    """Calls on replicates under background selection; the paper finds them nearly always neutral."""
    header("elements", "replicates", "neutral", "hard", "soft")
    names = {"scattered": "at random, gamma effects", "gene": "one gene", "cold": "one gene, r 100 times lower"}
    for setting, name in names.items():
        with ProcessPoolExecutor(os.cpu_count()) as pool:
            replicates = pool.map(replicate, [setting] * REPLICATES, range(1, REPLICATES + 1))
            Path("background.ms").write_text(f"slim 100 {REPLICATES} {LENGTH}\n" + "".join(replicates))
        calls = confusion("--model", model(*PAPER), "--class", "neutral=background.ms")["neutral"]
        line(name, REPLICATES, *(f"{share:.1f}" for share in calls.values()), holds=calls["neutral"] >= 90)
