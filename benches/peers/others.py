"""The peers' side of each comparison. `others.py FUNCTION ARGUMENT...` saves its answer and prints its seconds."""

import sys
import time
from pathlib import Path

import numpy as np

from inputs import MUTATION, RECOMBINATION, SIZE, panel_snps

LENGTH = 1_100_000


def with_msprime(kind: str, replicates: str) -> float:
    """Ancestry and mutations only: unlike sweeplake, it makes no haplotypes and writes no text."""
    import msprime

    rng, sites, started = np.random.default_rng(1), [], time.perf_counter()
    for seed in range(1, int(replicates) + 1):
        models = [msprime.StandardCoalescent()]
        if kind == "hard":
            # msprime's s is the homozygote's advantage.
            strength, ends = 2 * 0.005 * 100 ** rng.random(), (1 / (2 * SIZE), 1 - 1 / (2 * SIZE))
            sweep = msprime.SweepGenicSelection(
                position=LENGTH / 2, start_frequency=ends[0], end_frequency=ends[1], s=strength, dt=1 / (40 * SIZE)
            )
            models = [msprime.StandardCoalescent(duration=rng.uniform(0, 1200)), sweep, *models]
        rates = {"population_size": SIZE, "recombination_rate": RECOMBINATION, "sequence_length": LENGTH}
        trees = msprime.sim_ancestry(50, model=models, random_seed=seed, **rates)
        sites.append(msprime.sim_mutations(trees, MUTATION, discrete_genome=False, random_seed=seed).num_sites)
    seconds = time.perf_counter() - started
    np.save("answer.npy", sites)
    return seconds


def with_allel(path: str) -> float:
    """The six statistics in 201 windows of 11 SNPs, 5 apart, for each replicate of an ms file."""
    import allel

    curves, seconds = [], []
    for replicate in Path(path).read_text().split("//")[1:]:
        _, positions, *rows = replicate.strip().split("\n")
        focal = int(np.argmin(abs(np.array(positions.split()[1:], float) - 0.5)))
        matrix = np.array([np.frombuffer(row.encode(), np.uint8) - ord("0") for row in rows], np.int8)
        haplotypes = allel.HaplotypeArray(np.ascontiguousarray(matrix.T[focal - 505 : focal + 506]))
        started, windows = time.perf_counter(), {"size": 11, "step": 5}
        pi = allel.moving_statistic(allel.mean_pairwise_difference(haplotypes.count_alleles()), np.mean, **windows)
        r2 = allel.moving_statistic(
            allel.rogers_huff_r_between(haplotypes[505:506], haplotypes)[0] ** 2, np.mean, **windows
        )
        distinct = allel.moving_statistic(haplotypes, lambda window: len(window.distinct_counts()), **windows)
        h1, h12, _, h2h1 = allel.moving_garud_h(haplotypes, **windows)
        seconds.append(time.perf_counter() - started)
        curves.append([pi, r2, distinct, h1, h12, h2h1])
    np.save("answer.npy", curves)
    return float(np.median(seconds))


def with_allel_scan(statistic: str, haplotypes: str) -> float:
    """One statistic of the panel, in processor seconds. It saves positions and scores, with ratios in log10."""
    import allel

    positions, alleles = panel_snps(int(haplotypes))
    count = alleles.shape[1]
    if statistic in ("ihs", "nsl"):
        # scikit-allel would keep rare SNPs as flanks.
        derived = alleles.sum(axis=1, dtype=int)
        common = 20 * np.minimum(derived, count - derived) >= count
        positions, alleles = positions[common], alleles[common]
    whole = alleles.astype(np.int8)
    first, second = map(np.ascontiguousarray, np.hsplit(whole, 2))
    scans = {
        "ihs": lambda: allel.ihs(whole, positions, min_maf=0, use_threads=False) / np.log(10),
        "nsl": lambda: allel.nsl(whole, use_threads=False) / np.log(10),
        "xpehh": lambda: allel.xpehh(first, second, positions, use_threads=False) / np.log(10),
        "xpnsl": lambda: allel.xpnsl(first, second, use_threads=False) / np.log(10),
        "h12": lambda: allel.moving_garud_h(whole, size=200, step=50)[1],
    }
    started = time.process_time()
    scores = scans[statistic]()
    seconds = time.process_time() - started
    np.save("answer.npy", [positions[::50][: len(scores)] if statistic == "h12" else positions, scores])
    return seconds


def with_asmc(root: str) -> float:
    """Decoding alone, in sequence mode with 20 states and the true constant size."""
    from asmc.asmc import ASMC
    from asmc.preparedecoding import prepare_decoding

    if not Path(f"{root}.decodingQuantities.gz").exists():
        # Its sizes are haploid.
        Path(f"{root}.demo").write_text(f"0\t{2 * SIZE}\n100000\t{2 * SIZE}\n")
        Path(f"{root}.disc").write_text(
            "".join(f"{-2 * SIZE * np.log(1 - state / 20) + 0:.1f}\n" for state in range(20))
        )
        quantities = prepare_decoding(f"{root}.demo", f"{root}.disc", f"{root}.frq", samples=50, mutation_rate=MUTATION)
        quantities.save_decoding_quantities(root)
    decoder = ASMC(root, f"{root}.decodingQuantities.gz", decoding_mode="sequence")
    decoder.set_store_per_pair_posterior_mean(True)
    first, second = np.load("pairs.npy").T.tolist()
    started = time.process_time()
    decoder.decode_pairs(first, second)
    seconds = time.process_time() - started
    np.save("answer.npy", decoder.get_ref_of_results().per_pair_posterior_means)
    return seconds


def with_duckdb(lake: str, query: str) -> float:
    """The same pivot of the lake's `signals`."""
    import duckdb

    signals = {"p_sweep": "sweeps", "tsel_score": "tsel", "max_fst": "fst", "max_log10_bf": "env", "max_xtx": "xtx"}
    columns = [
        f"max(CASE WHEN signal = '{signal}' THEN {source} END) AS {name}{suffix}"
        for name, signal in signals.items()
        for source, suffix in (("value", ""), ("p_rank", "_rank"))
    ]
    connection = duckdb.connect(config={"threads": 2})
    started = time.perf_counter()
    connection.read_parquet(f"{lake}/results/signals/*.parquet").create_view("signals")
    connection.sql(
        "SELECT unnest(populations) AS population FROM read_json($path)", params={"path": f"{lake}/lake.json"}
    ).create("populations")
    connection.sql(
        f"SELECT population, chrom, bin, {', '.join(columns)}, "
        "max(CASE WHEN signal = 'sweeps' THEN label END) AS sweep_class "
        "FROM (SELECT * FROM signals WHERE population IS NOT NULL UNION ALL "
        "SELECT s.* REPLACE (p.population AS population) FROM populations AS p, signals AS s "
        "WHERE s.population IS NULL) GROUP BY ALL"
    ).create_view("evidence")
    answer = connection.sql(query).fetchall()[0]
    seconds = time.perf_counter() - started
    np.save("answer.npy", np.array(answer, float))
    return seconds


if __name__ == "__main__":
    print("\n", globals()[f"with_{sys.argv[1]}"](*sys.argv[2:]))
