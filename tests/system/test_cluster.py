"""A scheduler and two executor processes, over the lake in S3."""

import contextlib
import os
import signal
import socket
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.cluster


def free_ports(count):
    """The first of `count` free ports in a row, below those that the system hands out."""
    for first in range(21_000, 30_000, count):
        with contextlib.ExitStack() as stack, contextlib.suppress(OSError):
            for port in range(first, first + count):
                stack.enter_context(socket.socket()).bind(("127.0.0.1", port))
            return first
    raise OSError("no port is free")


def until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def listening(port):
    """The addresses, in the kernel's hexadecimal, on which something listens at a port."""
    rows = [line.split() for name in ("tcp", "tcp6") for path in Path("/proc/net").glob(name) for line in path.open()]
    return [row[1].split(":")[0] for row in rows if row[1].endswith(f":{port:04X}") and row[3] == "0A"]


@pytest.fixture
def cluster(bench):
    port, processes = free_ports(5), []
    url, logs = f"df://127.0.0.1:{port}", [bench.folder / f"{name}.log" for name in ("scheduler", "first", "second")]
    executors = [f"executor --scheduler {url} --port {port + offset} --threads 1" for offset in (1, 3)]
    try:
        for line, log, last in zip([f"scheduler --port {port} --timeout 12", *executors], logs, (0, 2, 4), strict=True):
            processes.append(bench.start(f"cluster {line}", stderr=log.open("w"), start_new_session=True))
            until(lambda last=last: listening(port + last))
        until(lambda: all(listening(port + offset) == ["0100007F"] for offset in range(5)))
        yield url, processes[1:], logs[1:]
    finally:
        for process in processes:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def test_both_executors_work_and_the_results_are_the_local_ones(bench, server, cluster):
    lake, (url, _, logs) = server.new_lake(), cluster
    bench.genome(900_000, ("one", "two", "three"))
    (bench.folder / "own.csv").write_text("population,height\nx,1.5\n")
    (bench.folder / "genes.bed").write_text("one 1000 900000 A\n")
    scan = "scan one.vcf two.vcf three.vcf --popmap map --genes genes.bed --only fst,tsel"
    for line in (scan, "env --contrast side=x", "classify --replicates 10 --stats paper --recombination-rate 1e-8"):
        done = bench.run(f"{line} --lake {lake} --cluster {url} --tasks 4")
        assert not any(work in done.stderr for work in ("Importing", "Fitting", "simulating")), done.stderr
        assert done.stdout == bench.run(line).stdout
    assert server.objects(lake, "results", "models") == bench.results()
    assert all("ended" in log.read_text() for log in logs)
    work = "".join(log.read_text() for log in logs)
    assert all(stage in work for stage in ("Importing", "coalescence times", "simulating", "classifying", "Bayes"))

    for sql in (
        "SELECT rank, population, chrom, start_pos, peak_pos, methods, round(score, 9), genes FROM candidates ORDER BY 1",
        "SELECT * FROM evidence ORDER BY population, chrom_order(chrom), bin",
        "SELECT * FROM sweep_sharing ORDER BY 1, 2, 3",
        "SELECT population, height, count(*) FROM tsel JOIN own USING (population) GROUP BY 1, 2",
        "SELECT count(*) FROM tmrca",
        "SELECT population FROM tsel UNION SELECT 'z' ORDER BY 1",
    ):
        query = "sql --format tsv --table own=own.csv"
        assert bench.run(f"{query} --lake {lake} --cluster {url}", sql).stdout == bench.run(query, sql).stdout, sql
    assert "absent.tsv" in bench.attempt(f"env --covariates absent.tsv --lake {lake} --cluster {url}").stderr


def test_a_job_survives_an_executor_killed_midway(bench, server, cluster):
    lake, (url, executors, logs) = server.new_lake(), cluster
    bench.genome(900_000)
    for place in (lake, "lake"):
        bench.run(f"import one.vcf two.vcf --popmap map --lake {place}")
    job = bench.start(f"tmrca --lake {lake} --cluster {url} --tasks 4")
    until(lambda: logs[0].read_text().count("started") > logs[0].read_text().count("ended"))
    os.killpg(executors[0].pid, signal.SIGKILL)
    lost = logs[0].read_text().splitlines()[-1]
    assert lost.endswith("started")
    notices = job.communicate(timeout=300)[1]
    assert job.returncode == 0, notices
    assert lost.replace("started", "ended") in logs[1].read_text()
    bench.run("tmrca")
    assert server.objects(lake, "results", "models") == bench.results()
