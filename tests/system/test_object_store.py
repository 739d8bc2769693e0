"""A lake in S3."""

import itertools
import json
import random
import subprocess
import threading
import time

import polars

from conftest import REPOSITORY, SECRETS

SCAN = "scan one.vcf two.vcf --popmap map --only fst,env,tsel"


def test_every_command_gives_what_it_gives_in_a_folder(bench, server):
    lake = server.new_lake()
    bench.genome(110_000)
    (bench.folder / "genes.bed").write_text("one 1000 9000 A\n")
    lines = [f"{SCAN} --genes genes.bed", "env --contrast side=x", "export --format vcf", "sql --recipe agreement"]
    for line in [*lines, "power --contrast side=x --sites 50", "report -o -", "import --popmap map", "fst --alpha 0.1"]:
        assert bench.run(f"{line} --lake {lake}").stdout == bench.run(line).stdout, line
    assert server.objects(lake, "results", "models") == bench.results()
    assert "are whole" in bench.run(f"check --lake {lake}").stdout
    assert "fst, run default" in bench.run(f"info --lake {lake}").stdout
    joined = "SELECT count(*) = (SELECT count(numerator) FROM fst) FROM fst JOIN far.fst USING (site, numerator)"
    assert bench.run(f"sql --format tsv --attach far={lake}", joined).stdout.endswith("true\n")

    stored = server.objects(lake)
    assert "report.html" in stored and not any(name.startswith("work") or name.endswith("lock") for name in stored)
    assert not any(secret.encode() in content for secret in SECRETS.values() for content in stored.values())
    options = {name.lower(): value for name, value in bench.env.items() if name.startswith("AWS_")}
    far = polars.scan_parquet(f"{lake}/results/tsel/*.parquet", storage_options=options).collect()
    assert far.equals(polars.read_parquet(bench.folder / "lake/results/tsel/*.parquet"))


def test_a_refusal_at_any_write_leaves_whole_results_and_the_scan_resumes(bench, server):
    bench.genome(110_000)
    scan = "scan one.vcf two.vcf --popmap map --only fst,env --threads 1"
    bench.run(scan)
    clean = bench.results()
    for at in itertools.count():
        lake, writes = server.new_lake(), itertools.count()

        # A lock that is not released is tried below; here it would only add its wait.
        def fault(method, path, _, at=at, writes=writes):
            return method in ("PUT", "POST", "DELETE") and not path.endswith("lock") and next(writes) == at and "403 No"

        server.fault = fault
        done = bench.attempt(f"{scan} --lake {lake}")
        server.fault = lambda *_: None
        assert done.returncode in (0, 1) and not any(secret in done.stderr for secret in SECRETS.values()), done.stderr
        stored = server.objects(lake, "lake.json", "results")
        results = json.loads(stored.get("lake.json", '{"results": []}'))["results"]
        assert all(stored[name] == clean[name] for result in results for name in result["files"])
        if next(writes) <= at:
            break
        bench.run(f"{scan} --lake {lake}")
        assert server.objects(lake, "results", "models") == clean, at
    assert at > 20


def test_requests_that_fail_or_lose_their_answer_are_retried(bench, server):
    lake, chance = server.new_lake(), random.Random(1)
    bench.genome(110_000)
    server.fault = lambda *_: chance.choice([None] * 18 + ["503 Slow Down", "lost"])
    bench.run(f"{SCAN} --lake {lake}")
    server.fault = lambda *_: None
    bench.run(SCAN)
    assert server.objects(lake, "results", "models") == bench.results()


def test_commands_wait_for_a_live_lock_and_take_over_a_dead_one(bench, server):
    lake = server.new_lake()
    bench.genome(110_000)
    printed = [process.communicate()[1] for process in [bench.start(f"{SCAN} --lake {lake}") for _ in range(3)]]
    assert [sum(work in notices for notices in printed) for work in ("Importing one", "fst: done")] == [1, 1], printed
    assert not any("error" in notices for notices in printed), printed

    # It is killed while it publishes, and so holds both the result's lock and the lake's.
    reached, killed = threading.Event(), threading.Event()
    server.fault = lambda method, path, _: (
        method == "PUT" and "/results/" in path and not reached.set() and killed.wait() and "403 No"
    )
    dying = bench.start(f"fst --alpha 0.2 --lake {lake}")
    assert reached.wait(60)
    dying.kill()
    killed.set()
    server.fault = lambda *_: None
    assert "waiting for another command" in bench.run(f"fst --alpha 0.2 --lake {lake}").stderr
    assert "are whole" in bench.run(f"check --lake {lake}").stdout


def test_a_writer_that_stalls_and_loses_its_lock_publishes_nothing(bench, server):
    lake = server.new_lake()
    bench.genome(110_000)
    bench.run(f"import one.vcf --popmap map --lake {lake}")
    prefix = lake.removeprefix("s3://bucket/")

    def steal(method, path, _):
        if method == "PUT" and "/results/" in path:
            server.client.put_object(Bucket="bucket", Key=f"{prefix}/lake.lock", Body=str(time.time()))

    server.fault = steal
    assert "took over the lock" in bench.attempt(f"fst --lake {lake}").stderr
    assert json.loads(server.objects(lake, "lake.json")["lake.json"])["results"] == []


def test_a_large_file_goes_up_in_parts_and_damage_is_named(bench, server):
    lake, chance = server.new_lake(), random.Random(1)
    header = "##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\ta\n"
    records = (f"1\t{pos}\t{chance.randbytes(2000).hex()}\tA\tT\t.\t.\t.\tGT\t0/1\n" for pos in range(1, 10_001))
    (bench.folder / "in.vcf").write_text(header + "".join(records))
    bench.run(f"import in.vcf --lake {lake}")
    assert any("partNumber=2" in query for _, _, query in server.requests)
    assert "are whole" in bench.run(f"check --lake {lake}").stdout
    ((name, content),) = server.objects(lake, "sites").items()
    server.client.put_object(Bucket="bucket", Key=f"{lake.removeprefix('s3://bucket/')}/{name}", Body=content[:-1])
    assert f"{name} is damaged" in bench.attempt(f"sql --lake {lake}", "SELECT count(*) FROM variants").stderr


def test_other_objects_are_left_alone(bench, server):
    bench.genome(110_000)
    server.client.put_object(Bucket="bucket", Key="shared/results/thesis.txt", Body=b"mine")
    assert "is not a lake" in bench.attempt("import one.vcf --lake s3://bucket/shared").stderr
    assert server.objects("s3://bucket/shared") == {"results/thesis.txt": b"mine"}
    refused = bench.attempt("info --lake s3://user:hush-hush@bucket/shared").stderr
    assert "no password" in refused and "hush-hush" not in refused


def test_the_slurm_script_gives_the_results_of_one_process(bench, server):
    """`sbatch` is stood in for by a script that runs an array's tasks side by side, and returns when they end."""
    lake, stand_in = server.new_lake(), bench.folder / "sbatch"
    stand_in.write_text(SBATCH)
    stand_in.chmod(0o755)
    bench.genome(110_000)
    env = bench.env | {"PATH": f"{bench.folder}:{bench.env['PATH']}", "SHARDS": "3"}
    arguments = [*SCAN.split()[1:], "--lake", lake]
    done = subprocess.run(
        [REPOSITORY / "examples/slurm.sh", *arguments],
        cwd=bench.folder,
        env=env,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    bench.run(SCAN)
    assert server.objects(lake, "results", "models") == bench.results()
    last = max(bench.folder.glob("job-*-publish.log")).read_text()
    assert "env: done" in last and "Fitting the covariance" not in last and "Importing" not in last


SBATCH = """#!/usr/bin/env python3
import argparse, os, subprocess, sys, time
parser = argparse.ArgumentParser()
for option in ("--array", "--dependency", "--job-name", "--cpus-per-task", "--mem", "--kill-on-invalid-dep"):
    parser.add_argument(option)
parser.add_argument("--parsable", action="store_true")
parser.add_argument("command", nargs=argparse.REMAINDER)
given, job = parser.parse_args(), time.time_ns()
tasks = range(1, int(given.array.split("-")[1]) + 1) if given.array else [None]
log = open(f"job-{job}-{given.job_name.split('-')[-1]}.log", "w")
def start(task):
    array = {"SLURM_ARRAY_TASK_ID": str(task), "SLURM_ARRAY_TASK_COUNT": str(len(tasks))} if task else {}
    return subprocess.Popen(given.command, env=os.environ | array | {"SLURM_CPUS_PER_TASK": "1"}, stdout=log, stderr=log)
failed = any([process.wait() for process in list(map(start, tasks))])
print(job)
sys.exit(open(log.name).read() if failed else 0)
"""
