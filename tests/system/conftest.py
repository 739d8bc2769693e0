"""An S3 server on loopback whose requests can be made to fail, and a folder in which the command runs."""

import itertools
import logging
import os
import subprocess
import threading
from pathlib import Path

import boto3
import pytest
from moto.moto_server.werkzeug_app import create_backend_app
from werkzeug.serving import make_server

REPOSITORY = Path(__file__).parents[2]
SECRETS = {
    "AWS_ACCESS_KEY_ID": "test-key-id",
    "AWS_SECRET_ACCESS_KEY": "test-secret-key",
    "AWS_SESSION_TOKEN": "test-session-token",
}


class Server:
    """`fault(method, path, query)` may return a status with which to refuse a request, or "lost" to apply it and
    then answer as if it had failed."""

    def __init__(self):
        self.app, self.turn, self.requests = create_backend_app("s3"), threading.Lock(), []
        self.fault = lambda *_: None
        self.http = make_server("127.0.0.1", 0, self.answer, threaded=True)
        self.endpoint = f"http://127.0.0.1:{self.http.server_port}"
        threading.Thread(target=self.http.serve_forever, daemon=True).start()
        keys = {name.lower(): value for name, value in SECRETS.items()}
        self.client = boto3.client("s3", endpoint_url=self.endpoint, region_name="us-east-1", **keys)
        self.client.create_bucket(Bucket="bucket")
        self.names = (f"study{number}" for number in itertools.count())

    def answer(self, environ, start):
        request = (environ["REQUEST_METHOD"], environ["PATH_INFO"], environ["QUERY_STRING"])
        self.requests.append(request)
        status = self.fault(*request)
        # One request at a time makes conditional writes atomic, as S3's are.
        with self.turn:
            if not status:
                return list(self.app(environ, start))
            if status == "lost":
                list(self.app(environ, lambda *_: None))
        environ["wsgi.input"].read(0 if status == "lost" else int(environ.get("CONTENT_LENGTH") or 0))
        start("503 Slow Down" if status == "lost" else status, [])
        # S3 quotes the request's credentials in some refusals.
        return [f"{environ.get('HTTP_AUTHORIZATION')} {environ.get('HTTP_X_AMZ_SECURITY_TOKEN')}".encode()]

    def new_lake(self):
        return f"s3://bucket/{next(self.names)}"

    def objects(self, lake, *folders):
        prefix = lake.removeprefix("s3://bucket/") + "/"
        listed = self.client.list_objects_v2(Bucket="bucket", Prefix=prefix).get("Contents", [])
        names = [entry["Key"].removeprefix(prefix) for entry in listed]
        wanted = [name for name in names if name.startswith(folders or "")]
        return {name: self.client.get_object(Bucket="bucket", Key=prefix + name)["Body"].read() for name in wanted}


class Bench:
    def __init__(self, folder, endpoint):
        self.folder = folder
        # With an endpoint and static keys, the client asks no other address.
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder), "TMPDIR": str(folder), **SECRETS}
        self.env |= {"AWS_ENDPOINT": endpoint, "AWS_ALLOW_HTTP": "true", "AWS_REGION": "us-east-1"}

    def start(self, line, *more, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        return subprocess.Popen(["sweeplake", *line.split(), *more], cwd=self.folder, env=self.env, text=True, **pipes)

    def attempt(self, line, *more):
        process = self.start(line, *more)
        out, notices = process.communicate(timeout=900)
        return subprocess.CompletedProcess(line, process.returncode, out, notices)

    def run(self, line, *more):
        done = self.attempt(line, *more)
        assert done.returncode == 0, done.stderr
        return done

    def genome(self, length, names=("one", "two")):
        """A simulated chromosome in each file, and a `map` of two populations."""
        for seed, name in enumerate(names):
            self.run(f"simulate sweeps --class neutral --haplotypes 24 --length {length} --seed {seed} -o {name}.vcf")
            path = self.folder / f"{name}.vcf"
            path.write_text(path.read_text().replace("replicate1", name))
        (self.folder / "map").write_text("".join(f"ind{number} {'xy'[number > 6]}\n" for number in range(1, 13)))

    def results(self, lake="lake"):
        root = self.folder / lake
        paths = [path for folder in ("results", "models") for path in (root / folder).rglob("*") if path.is_file()]
        return {str(path.relative_to(root)): path.read_bytes() for path in paths}


@pytest.fixture(scope="session")
def server():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    return Server()


@pytest.fixture
def bench(tmp_path, server):
    server.fault = lambda *_: None
    return Bench(tmp_path, server.endpoint)


@pytest.fixture(scope="session")
def tutorial(tmp_path_factory, server):
    """The folder in which the tutorial's commands have run, just as they are written, and what they printed."""
    bench = Bench(tmp_path_factory.mktemp("tutorial"), server.endpoint)
    script = "\n".join(blocks("docs/tutorial.md", "sh"))
    done = subprocess.run(
        ["bash", "-euc", script], cwd=bench.folder, env=bench.env, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return bench, done.stdout


def blocks(page, language):
    return [block.split("```")[0] for block in (REPOSITORY / page).read_text().split(f"```{language}\n")[1:]]
