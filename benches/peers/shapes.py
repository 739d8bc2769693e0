"""Every command on studies of other shapes: many scaffolds, many samples, and many missing calls."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import inputs
from cases import case, header, line
from measure import REFUSED, run

POPULATIONS = 5
BLOCK = 1_000_000
ANALYSES = (
    *(
        "qc",
        "fst",
        "env --covariates {name}.populations",
        "structure",
        "associate --covariates {name}.samples --run own",
    ),
    *("diversity", "divergence", "tmrca", "tsel", "classify", "ihs", "xpehh", "h12", "pbs", "clr", "beta"),
    *("loci", "finemap", "sharing", "scan", "report", "plot -o plot.png", "power", "info", "check"),
    "sql 'SELECT chrom, population, sum(count) FROM allele_counts GROUP BY 1, 2' -o rows.parquet",
    "export --format vcf -o out.vcf.gz",
)


@dataclass(frozen=True)
class Shape:
    diploids: int
    megabases: int
    # Half of the genome is in a hundredth of them.
    scaffolds: int = 1
    missing: float = 0.0

    def __str__(self) -> str:
        extras = (
            f", {self.scaffolds:,} scaffolds" * (self.scaffolds > 1),
            f", {self.missing:.0%} missing" * (self.missing > 0),
        )
        return f"{self.diploids:,} × {self.megabases} Mb{''.join(extras)}"

    def write(self, name: str) -> str:
        """Independent megabases, end to end, and a covariate of the populations and of the samples."""
        rng, sizes = np.random.default_rng(1), [self.diploids // POPULATIONS] * POPULATIONS

        def blocks() -> Iterator[inputs.Block]:
            for index in range(self.megabases):
                positions, haplotypes = inputs.split(sizes, BLOCK, index + 1)
                if self.missing:
                    haplotypes[(rng.random((len(positions), self.diploids)) < self.missing).repeat(2, 1)] = (
                        inputs.MISSING
                    )
                yield positions + index * BLOCK, haplotypes

        half, long = self.megabases * BLOCK // 2, self.scaffolds // 100
        ends = (np.linspace(0, half, long + 1)[1:], np.linspace(half, 2 * half, self.scaffolds - long + 1)[1:-1])
        for kind, names in (
            ("population", [f"p{at:02}" for at in range(POPULATIONS)]),
            ("sample", [f"s{at}" for at in range(self.diploids)]),
        ):
            Path(f"{name}.{kind}s").write_text(f"{kind}\theat\n" + "".join(f"{own}\t{rng.normal()}\n" for own in names))
        return inputs.write_cohort(name, sizes, blocks(), True, np.concatenate(ends).astype(int).tolist())


SHAPES = (
    *(Shape(100, 10, scaffolds=3000), Shape(100, 100, scaffolds=30_000)),
    *(Shape(2000, 6), Shape(20_000, 6)),
    *(Shape(200, 6, missing=0.3), Shape(200, 60, missing=0.3)),
)


@case
def shapes() -> None:
    """Seconds on two threads, for diploids in five populations. `scan` has only the views and the report left to make."""
    columns = []
    for shape in SHAPES:
        name = f"shape-{shape.diploids}-{shape.megabases}"
        shutil.rmtree(name, ignore_errors=True)
        commands = (f"import {shape.write(name)}", *(command.format(name=name) for command in ANALYSES))
        columns.append(
            [run(f"sweeplake --quiet --threads 2 --lake {name} {command}", may_fail=True) for command in commands]
        )
    header("command", *map(str, SHAPES))
    for command, costs in zip(("import", *ANALYSES), zip(*columns, strict=True), strict=True):
        line(f"`{command.split()[0]}`", *(f"{cost.seconds:.2f}" if cost.printed != REFUSED else "–" for cost in costs))
    line("peak memory", *(f"{max(cost.megabytes for cost in costs):.0f} MB" for costs in columns))
