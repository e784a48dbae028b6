"""Records what a released Batchbox stores, for the tests in mod.rs.

    scripts/with-tools postgres nats -- uv run tests/released/generate.py RELEASE BINARY caller.wasm probe.wasm

BINARY is the released binary, and the components are those of tests/plugins as it builds them. The script interrupts
each job of jobs/ once with SQLite and once with PostgreSQL. It writes RELEASE/sqlite and RELEASE/postgres beside
itself, which are never edited afterwards:

    repository.sql, ledger.sql   dumps of the repository and of the jobs' database
    files.json                   the working directory, with the staged files and the tenant's directory
    manifest.json                tokens, execution ids, and the idempotency keys that the receiver got

The jobs run in DIRECTORY, a fixed path, because identities and idempotency keys hash it.
"""

# /// script
# requires-python = ">=3.15"
# dependencies = ["wasmtime"]
# ///

import argparse
import contextlib
import gzip
import json
import os
import re
import shlex
import shutil
import socket
import sqlite3
import subprocess
import tempfile
import threading
import time
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import wasmtime

SOURCE_DIRECTORY = Path(__file__).resolve().parent
DIRECTORY = Path("/tmp/batchbox-release")
TENANT_DIRECTORY = DIRECTORY / ".batchbox/tenants/acme"
ORIGIN_PLACEHOLDER = "http://receiver.invalid"
IDS = range(1, 31)

# By the last segment of the URL: the number of the request that the receiver refuses, counted from 1.
REFUSED_REQUESTS = {
    "files": 2,
    "moved-b": 1,
    "body": 1,
    "partition-items-a": None,
    "partition-items-b": 9,
    "trailer-items": 31,
}
DEFAULT_REFUSED_REQUEST = 24

CONFIG = f"""\
retention = "36500d"

[tenants.acme]
http = ["{ORIGIN_PLACEHOLDER}"]
"""

LEDGER_SCHEMA = """
    CREATE TABLE source (id bigint PRIMARY KEY, branch text, amount decimal(9, 2));
    CREATE TABLE loaded (id bigint, branch text, amount decimal(9, 2));
    CREATE TABLE copied (id bigint, branch text, amount decimal(9, 2));
    CREATE TABLE crashed (id bigint, seen bigint);
    CREATE TABLE counters (id bigint PRIMARY KEY, updates bigint);
"""


def get_branch(item_id):
    return ("east", "north", "west")[(item_id - 1) // 10]


def format_csv(ids):
    return "id,branch,amount\n" + "".join(f"{i},{get_branch(i)},{i * 1.25:.2f}\n" for i in ids)


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("the condition did not hold within 60 seconds")
        time.sleep(0.01)


@contextlib.contextmanager
def start_server(arguments, port, **options):
    """Runs a process that listens on `port`, and kills it on exit."""

    def is_listening():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(arguments, stderr=subprocess.DEVNULL, **options) as process:
        try:
            wait_until(is_listening)
            yield
        finally:
            process.kill()


class Sqlite:
    def __init__(self, path):
        self.path = path
        self.url = f"sqlite:{path}"

    def connect(self):
        return contextlib.closing(sqlite3.connect(self.path, timeout=60, autocommit=True))

    def execute(self, script):
        with self.connect() as connection:
            connection.executescript(script)

    def query_int(self, query):
        with self.connect() as connection:
            return connection.execute(query).fetchone()[0]

    @contextlib.contextmanager
    def block_checkpoints(self):
        with self.connect() as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield

    def dump(self):
        with self.connect() as connection:
            return "".join(f"{line}\n" for line in connection.iterdump())


class Postgres:
    def __init__(self, port, name):
        self.url = f"postgres://postgres@127.0.0.1:{port}/{name}"
        self.psql = ["psql", "-XAtq", "-v", "ON_ERROR_STOP=1", "-c", "SET search_path = public, batchbox_repository"]
        subprocess.run([*self.psql, "-c", f"CREATE DATABASE {name}", self.url.removesuffix(name)], check=True)

    def execute(self, script):
        return subprocess.check_output([*self.psql, "-c", script, self.url], text=True)

    def query_int(self, query):
        return int(self.execute(query))

    @contextlib.contextmanager
    def block_checkpoints(self):
        arguments = [*self.psql, "-c", "BEGIN; LOCK part IN EXCLUSIVE MODE; SELECT 1", "-f", "-", self.url]
        with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as session:
            session.stdout.readline()
            yield

    def dump(self):
        """Returns plain SQL, without the comments, psql commands and settings that depend on the server's version."""
        dump = subprocess.check_output(["pg_dump", "--inserts", "--no-owner", "--no-privileges", self.url], text=True)
        statements = re.sub(r"(?m)^(--|\\|SET |SELECT pg_catalog\.set_config).*", "", dump)
        return re.sub(r"\n{3,}", "\n", statements).lstrip()


class Receiver(ThreadingHTTPServer):
    """Records the idempotency keys of requests by path, and refuses one request to each path."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), RequestHandler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.keys = defaultdict(list)
        threading.Thread(target=self.serve_forever, daemon=True).start()


class RequestHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        keys = self.server.keys[self.path]
        keys.append(self.headers["idempotency-key"])
        refused_request = REFUSED_REQUESTS.get(self.path.rsplit("/", 1)[1], DEFAULT_REFUSED_REQUEST)
        self.send_response(400 if len(keys) == refused_request else 200)
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


def create_stream(port):
    """Creates the stream `payments` with a message for each id. Returns its creation time in microseconds."""
    with socket.create_connection(("127.0.0.1", port)) as connection, connection.makefile("rw", newline="") as stream:

        def send_request(subject, body):
            payload = json.dumps(body)
            stream.write(f"PUB {subject} reply {len(payload)}\r\n{payload}\r\n")
            stream.flush()
            return json.loads(next(line for line in stream if line.startswith("{")))

        stream.write('CONNECT {"verbose": false}\r\nSUB reply 1\r\n')
        created = send_request("$JS.API.STREAM.CREATE.payments", {"name": "payments", "subjects": ["payments.>"]})
        for item_id in IDS:
            send_request("payments.new", {"id": item_id})
    epoch = datetime.fromtimestamp(0, UTC)
    return (datetime.fromisoformat(created["created"]) - epoch) // timedelta(microseconds=1)


class Recorder:
    """Runs the released binary in DIRECTORY, and collects the manifest."""

    def __init__(self, binary, repository, ledger):
        self.binary = binary
        self.repository = repository
        self.ledger = ledger
        self.receiver = Receiver()
        self.manifest = {"executions": {}, "tokens": {}}
        self.environment = {
            "HOME": os.environ["HOME"],
            "BATCHBOX_REPOSITORY": repository.url,
            "BATCHBOX_DATABASE_LEDGER": ledger.url,
        }

    def run(self, line, expected_code=0):
        arguments = [self.binary, *shlex.split(line)]
        result = subprocess.run(arguments, cwd=DIRECTORY, env=self.environment, capture_output=True, text=True)
        if result.returncode != expected_code:
            raise RuntimeError(f"`{line}` exited with {result.returncode}, not {expected_code}:\n{result.stderr}")
        return result.stdout

    def launch(self, name, line, expected_code=1):
        """Records the id of the execution under `name`, and returns it."""
        execution = json.loads(self.run(f"{line} --json", expected_code))
        print(f"{name}: {execution.get('error') or 'no error'}")
        self.manifest["executions"][name] = execution["execution"]
        return execution["execution"]

    def write_config(self, extra=""):
        write_file(DIRECTORY / "batchbox.toml", CONFIG.replace(ORIGIN_PLACEHOLDER, self.receiver.origin) + extra)

    def write_inputs(self, components):
        for job in (SOURCE_DIRECTORY / "jobs").iterdir():
            write_file(DIRECTORY / job.name, job.read_text().replace(ORIGIN_PLACEHOLDER, self.receiver.origin))
        for directory in (DIRECTORY, TENANT_DIRECTORY):
            for component in components:
                write_file(directory / component.name, component.read_bytes())
            write_file(directory / "in.csv", format_csv(IDS))
            write_file(directory / "nulls.csv", "id,branch,amount\n" + "".join(f"{i},,\n" for i in IDS))
            for name in ("halves", "outbox"):
                write_file(directory / name / "a.csv", format_csv(IDS[:15]))
                write_file(directory / name / "b.csv", format_csv(IDS[15:]))
        shutil.copytree(DIRECTORY / "halves", DIRECTORY / "inbox")
        write_file(DIRECTORY / "in.csv.gz", gzip.compress(format_csv(IDS).encode(), mtime=0))
        write_file(DIRECTORY / "invalid.csv", format_csv(IDS).replace("\n7,", "\nseven,"))
        write_file(DIRECTORY / "late.csv", format_csv(IDS[15:]).replace("\n24,", "\nxx,"))
        write_file(DIRECTORY / "rates.txt", "0.90\n")
        rows = ", ".join(f"({i}, '{get_branch(i)}', {i * 1.25})" for i in IDS)
        self.ledger.execute(
            f"{LEDGER_SCHEMA} INSERT INTO source VALUES {rows}; INSERT INTO counters SELECT id, 0 FROM source"
        )

    def push_plugins(self):
        text = (SOURCE_DIRECTORY / "counter.wat").read_text()
        for version, option in (("1", ""), ("2", "--no-default")):
            write_file(DIRECTORY / "pushed.wasm", bytes(wasmtime.wat2wasm(text.replace("VERSION", version))))
            self.run(f"plugin push pushed.wasm {option}")
            self.run(f"plugin push pushed.wasm {option} --tenant acme")

    def interrupt_operator_jobs(self):
        for job in ("readers", "writers", "partitions", "archive", "order", "tables", "flow"):
            self.launch(job, f"run {job}.toml failing-id=24")
        write_file(DIRECTORY / "late.csv", format_csv(IDS[15:]))
        self.launch("totals", "run totals.toml failing-id=24 total=15")
        self.launch("completed", "run side-input.toml day=2027-01-01", expected_code=0)
        self.launch("side-input", "run side-input.toml day=2027-01-02 failing-id=24")
        self.launch("items", "run items.toml")
        self.launch("uploads", "run uploads.toml")
        self.swap_plugin("", "count.toml", "")

    def swap_plugin(self, prefix, job, option):
        """Leaves one instance that has committed chunks with version 2, and one whose swap is only requested."""
        for name in ("swapped", "swap-requested"):
            execution = self.launch(prefix + name, f"run {job} output=count/{name}.csv failing-id=14 {option}")
            self.run(f"swap {execution} counter@2 {option}")
            if name == "swapped":
                self.launch(prefix + name, f"restart {execution} failing-id=24 {option}")

    def interrupt_queue_reader(self):
        port = find_free_port()
        with tempfile.TemporaryDirectory() as store:
            with start_server(["nats-server", "-js", "-a", "127.0.0.1", "-p", str(port), "-sd", store], port):
                self.manifest["stream_created"] = create_stream(port)
                self.write_config(f'[queues]\nevents = "nats://127.0.0.1:{port}"\n')
                self.launch("queue", "run queue.toml failing-id=24")

    def count_written(self, execution):
        return self.repository.query_int(
            f"SELECT coalesce(sum(written), 0) FROM part_execution WHERE execution = {execution}"
        )

    def kill_operator_job(self):
        execution = self.repository.query_int("SELECT max(id) + 1 FROM execution")
        self.manifest["executions"]["crash"] = execution
        arguments = [self.binary, "run", "crash.toml", "rate=5"]
        with subprocess.Popen(arguments, cwd=DIRECTORY, env=self.environment) as process:
            wait_until(lambda: self.count_written(execution) > 0)
            with self.repository.block_checkpoints():
                recorded_count = self.count_written(execution)
                wait_until(lambda: self.ledger.query_int("SELECT count(*) FROM crashed") > recorded_count)
                process.kill()
                process.wait()

    def create_tenants(self):
        self.run("tenant create acme --running 3 --queued 50 --memory 1GiB --cpu-share 2 --disk 3GiB --requests 9000")
        self.run("tenant create other")
        options = {
            "admin": "--tenant acme",
            "viewer": "--tenant acme --role viewer",
            "revoked": "--tenant acme",
            "other": "--tenant other",
            "platform": "--platform",
        }
        for label, option in options.items():
            self.manifest["tokens"][label] = self.run(f"token create --label {label} {option}").strip()
        tokens = json.loads(self.run("token list --tenant acme --json"))
        revoked = next(token["id"] for token in tokens if token["label"] == "revoked")
        self.run(f"token revoke {revoked} --tenant acme")

    def interrupt_tenant_jobs(self):
        self.write_config(f'databases = {{ ledger = "{self.ledger.url}" }}\n')
        for job in ("count", "items"):
            self.run(f"job publish {job}.toml --tenant acme")
        port = find_free_port()
        arguments = [self.binary, "serve", "--listen", f"127.0.0.1:{port}"]
        with start_server(arguments, port, cwd=DIRECTORY, env=self.environment):
            self.launch("tenant-completed", "run count output=count/completed.csv --tenant acme", expected_code=0)
            self.launch("tenant-items", "run items prefix=tenant --tenant acme")
            self.launch("tenant-uploads", "run uploads.toml prefix=tenant --tenant acme")
            self.swap_plugin("tenant-", "count", "--tenant acme")
            line = "run count output=count/crashed.csv rate=10 --tenant acme --no-wait"
            execution = self.launch("tenant-crashed", line, expected_code=0)
            wait_until(lambda: self.count_written(execution) >= 15)
        if self.count_written(execution) == len(IDS):
            raise RuntimeError(f"execution {execution} completed before the server was killed; run the script again")
        self.launch("tenant-queued", "run count output=count/queued.csv --tenant acme --no-wait", expected_code=0)

    def set_schedule(self):
        """Sets a yearly schedule whose time passes while no server runs."""
        due = datetime.now(UTC) + timedelta(seconds=3)
        cron = f"{due.second} {due.minute} {due.hour} {due.day} {due.month} *"
        options = f"--cron '{cron}' --zone Africa/Abidjan --missed latest --overlap skip --tenant acme"
        self.run(f"schedule set yearly count output=count/scheduled.csv {options}")
        self.manifest["cron"] = cron

    def save(self, output_directory):
        self.write_config()
        # The leases of the killed processes expire now, so that the tests do not depend on the clock.
        self.repository.execute("UPDATE execution SET lease = started WHERE lease IS NOT NULL AND ended IS NULL")
        self.manifest["keys"] = dict(sorted(self.receiver.keys.items()))
        files = {}
        for path in sorted(DIRECTORY.rglob("*")):
            name = str(path.relative_to(DIRECTORY))
            if path.is_dir() and ".db" not in name:
                files[name] = None
            elif path.suffix != ".wasm" and ".db" not in name:
                files[name] = encode_content(path.read_bytes())
        contents = {
            "repository.sql": self.repository.dump(),
            "ledger.sql": self.ledger.dump(),
            "files.json": json.dumps(files, indent=0) + "\n",
            "manifest.json": json.dumps(self.manifest, indent=1) + "\n",
        }
        for name, content in contents.items():
            write_file(output_directory / name, content.replace(self.receiver.origin, ORIGIN_PLACEHOLDER))


def encode_content(content):
    """Returns text as it is, and other bytes as {"hex": ...}."""
    with contextlib.suppress(UnicodeDecodeError):
        if b"\0" not in content:
            return content.decode()
    return {"hex": content.hex()}


def record_fixture(arguments, kind, repository, ledger):
    DIRECTORY.mkdir()
    try:
        recorder = Recorder(arguments.binary.resolve(), repository, ledger)
        recorder.create_tenants()
        recorder.write_inputs(arguments.components)
        recorder.push_plugins()
        recorder.interrupt_operator_jobs()
        recorder.interrupt_queue_reader()
        recorder.interrupt_tenant_jobs()
        recorder.set_schedule()
        recorder.kill_operator_job()
        recorder.save(SOURCE_DIRECTORY / arguments.release / kind)
    finally:
        shutil.rmtree(DIRECTORY)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("release")
    parser.add_argument("binary", type=Path)
    parser.add_argument("components", type=Path, nargs="+")
    arguments = parser.parse_args()
    if (SOURCE_DIRECTORY / arguments.release).exists():
        parser.error(f"the fixtures of {arguments.release} exist already; give the name of a new release")

    repository = Sqlite(DIRECTORY / ".batchbox/repository.db")
    record_fixture(arguments, "sqlite", repository, Sqlite(DIRECTORY / "ledger.db"))

    port = find_free_port()
    script = [SOURCE_DIRECTORY.parents[1] / "scripts/postgres", str(port)]
    with subprocess.Popen(script, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        server.stdout.readline()
        record_fixture(arguments, "postgres", Postgres(port, "repository"), Postgres(port, "ledger"))


if __name__ == "__main__":
    main()
