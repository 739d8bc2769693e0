"""How time and memory grow, and the largest jobs."""

import json
import shutil
from pathlib import Path

import duckdb

import inputs
from cases import case, header, line
from comparisons import evidence
from measure import afresh, run, select

STAGES = ("qc", "fst", "env", "tmrca", "tsel", "classify", "ihs", "xpehh", "h12", "beta", "loci")


@case
def sizes() -> None:
    """Ten times the sites, the samples and the populations, on two threads. `tsel` is of one population."""
    header("diploids", "populations", "SNPs", "import", "fst", "env", "tsel", "genotypes", "results")
    for shape in ((500, 5, 10), (500, 5, 100), (5000, 5, 10), (500, 50, 10)):
        costs = [afresh("lake", f"import {inputs.cohort(*shape)} --threads 2")]
        costs += [run(f"sweeplake -q --threads 2 {command}") for command in ("fst", "env", "tsel --populations p00")]
        sites = int(select("lake", "SELECT sum(sites) AS n FROM contigs")[0]["n"])
        stored = (
            sum(path.stat().st_size for path in Path("lake", folder).rglob("*")) for folder in ("sites", "results")
        )
        line(*shape[:2], f"{sites:,}", *costs, *(f"{size / 1e6:.1f} MB" for size in stored))


def add_random_signals(lake: str) -> None:
    """Gives each population random signals `sweeps` and `tsel` in every segment, in place of hours of work."""
    manifest = json.loads(Path(lake, "lake.json").read_text())
    like = next(result for result in manifest["results"] if result["analysis"] == "fst")
    duckdb.sql(f"CREATE OR REPLACE TABLE segments AS SELECT DISTINCT chrom, bin FROM '{lake}/sites/*.parquet'")
    for analysis, signal, column in (("classify", "sweeps", "p_sweep"), ("tsel", "tsel", "tsel_score")):
        for population in manifest["populations"]:
            file = f"results/signals/{signal}-{population}.parquet"
            rows = (
                f"SELECT '{signal}' AS signal, '{population}' AS population, chrom, bin, bin * 10000 + 1 AS pos, "
                "1 - u AS value, -ln(u) AS score, "
                "CASE WHEN u < 0.01 THEN ['hard', 'soft'][1 + bin % 2] ELSE 'neutral' END AS label, u AS p_rank, "
                "u < 0.01 AS flagged, 'default' AS run "
                "FROM (SELECT *, 1e-9 + random() AS u FROM segments) ORDER BY chrom, bin"
            )
            duckdb.sql(f"COPY ({rows}) TO '{lake}/{file}' (COMPRESSION zstd, ROW_GROUP_SIZE 65536)")
            kind = like["signals"][0] | {"name": signal, "table": signal, "evidence": column, "compares": False}
            made = {"analysis": analysis, "population": population, "files": [file], "data": "", "signals": [kind]}
            manifest["results"].append(like | made)
    Path(lake, "lake.json").write_text(json.dumps(manifest))


@case
def ten_million() -> None:
    """10 million SNPs in 26 populations, on two threads."""
    header("command", "cost")
    line("import", afresh("ten", f"import {inputs.ten_million()} --threads 2"))
    for command in ("fst", "env --covariates ten.tsv"):
        line(command.split()[0], run(f"sweeplake -q --lake ten --threads 2 {command}"))
    add_random_signals("ten")
    line("report", run("sweeplake -q --lake ten --threads 2 report"))
    print()
    evidence("ten")


@case
def chromosome_22() -> None:
    """2,504 diploids in 26 populations: a default `scan`, and each of its heavy stages on one thread and on two."""
    whole = afresh("whole", f"scan {inputs.chromosome_22()} --threads 2")
    sites = int(select("whole", "SELECT sum(sites) AS n FROM contigs")[0]["n"])
    print(f"A scan of {sites:,} SNPs takes {whole}.\n")
    header("stage", "one thread", "two", "ratio", "target")
    for threads in (1, 2):
        shutil.rmtree(f"threads{threads}", ignore_errors=True)
    for command in (f"import {inputs.chromosome_22()}", *STAGES):
        one, two = (run(f"sweeplake -q --lake threads{threads} --threads {threads} {command}") for threads in (1, 2))
        ratio = one.seconds / two.seconds
        line(f"`{command.split()[0]}`", one, two, f"{ratio:.2f}", "1.8" + ("" if ratio >= 1.8 else ", **missed**"))
