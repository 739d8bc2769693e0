"""How time and memory grow, and the largest jobs."""

import json
from pathlib import Path

import duckdb

import inputs
from cases import case, header, line
from comparisons import evidence
from measure import afresh, run, select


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
    print()
    evidence("ten")


@case
def chromosome_22() -> None:
    """A default `scan` of 2,504 diploids in 26 populations, on two threads."""
    total = afresh("whole", f"scan {inputs.chromosome_22()} --threads 2")
    # A scan's populations overlap, so a stage lasts from its first start to its last end. Starts are to the second.
    start = "to_unixtime(CAST(started AS TIMESTAMP))"
    span = f"max({start} + seconds) - min({start})"
    stages = select(
        "whole", f"SELECT analysis, count(*) AS runs, {span} AS seconds FROM runs GROUP BY 1 ORDER BY 3 DESC"
    )
    header("stage", "results", "seconds")
    for stage in stages:
        line(stage["analysis"], stage["runs"], f"{float(stage['seconds']):.0f}")
    report = f"report, of {Path('whole/report.html').stat().st_size / 1e6:.1f} MB"
    line(report, "", f"{total.seconds - sum(float(stage['seconds']) for stage in stages):.1f}")
    line(f"all, for {int(select('whole', 'SELECT sum(sites) AS n FROM contigs')[0]['n']):,} SNPs", "", total)
