#!/usr/bin/env python3
"""Archive figures for docs/measurements.md. Usage: archive.py cost|restore

Needs a release build, with minio, redis-server and redis-benchmark on PATH.
"""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

from rig import MIB, RELEASE, SHAPES, cpu_seconds, fill, free_port, kib_field, running, server, until, warm

RUSSET = RELEASE / "russet"
SERVER = [RUSSET, "server"]
ROUNDS = int(os.environ.get("ROUNDS", 3))


@contextlib.contextmanager
def minio() -> Iterator[None]:
    """While it runs, the environment leads to it, and it has the bucket `backups`."""
    address = f"127.0.0.1:{free_port()}"
    os.environ.update(MINIO_ROOT_USER="bench-key", MINIO_ROOT_PASSWORD="bench-secret", MINIO_BROWSER="off", MINIO_UPDATE="off")
    os.environ.update(AWS_ACCESS_KEY_ID="bench-key", AWS_SECRET_ACCESS_KEY="bench-secret", AWS_EC2_METADATA_DISABLED="true")
    os.environ.update(AWS_ENDPOINT_URL=f"http://{address}", RUSSET_LOG="warn")
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "data/backups").mkdir(parents=True)
        command = ["minio", "server", "data", "--certs-dir", "certs", "--address", address]
        with running(*command, cwd=directory, stderr=subprocess.DEVNULL):
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            until(lambda: direct.open(f"http://{address}/minio/health/cluster"))
            yield


@contextlib.contextmanager
def archiving(port: int, archive: str) -> Iterator[int]:
    """Gives the agent's process id once its first snapshot is stored."""
    with running(RUSSET, "agent", f"redis://127.0.0.1:{port}", "--to", archive) as agent:
        until(lambda: b"restorable from" in subprocess.check_output([RUSSET, "backup", "list", archive]))
        yield agent.pid
        agent.terminate()
        assert agent.wait() == 0


def write(port: int, count: int, keys: int, size: int) -> None:
    options = ["-p", port, "-q", "-t", "set", "-P", 16, "-n", count, "-r", keys, "-d", size]
    with running("redis-benchmark", *options) as benchmark:
        assert benchmark.wait() == 0


def cost() -> None:
    """SETs at pipeline 16 from 50 clients, for each second of the server's CPU time, with and without an agent."""
    keys, count = 1_000_000, 3_000_000
    for append_only in ["yes", "no"]:
        rates: dict[bool, list[tuple[float, float]]] = {False: [], True: []}
        for index, is_archived in enumerate([False, True] * ROUNDS):
            with server(SERVER, "--appendonly", append_only, "--auto-aof-rewrite-percentage", 0) as (pid, port, client):
                fill(client, keys, 16)
                with archiving(port, f"s3://backups/{append_only}{index}") if is_archived else contextlib.nullcontext():
                    began, used = time.time(), cpu_seconds(pid)
                    write(port, count, keys, 16)
                    rates[is_archived].append((count / (cpu_seconds(pid) - used), count / (time.time() - began)))
                assert client.info("sync_full") == str(int(is_archived))
        for column, unit in enumerate(["CPU second", "second"]):
            alone, archived = (statistics.median(rate[column] for rate in found) for found in rates.values())
            print(f"appendonly {append_only}, per {unit}: {alone:,.0f} alone, {archived:,.0f} archived ({archived / alone - 1:+.1%})")


def run_russet(*words: object) -> tuple[float, int]:
    """Returns its seconds, and its peak memory without that of its children."""
    began, peak = time.time(), 0
    with running(RUSSET, *words) as process:
        while process.poll() is None:
            peak = max(peak, kib_field(process.pid, "status", "VmHWM"))
            time.sleep(0.01)
        assert process.returncode == 0
    return time.time() - began, peak


def restore_into_node(archive: str, count: int, *target: str) -> tuple[float, int]:
    with server(SERVER, "--replay-only", "yes") as (_, port, client):
        figures = run_russet("restore", archive, *target, "--into-node", f"redis://127.0.0.1:{port}")
        assert client.call("DBSIZE") == count
    return figures


def load_in_redis(directory: str, count: int) -> float:
    warm(Path(directory, "dump.rdb"))
    began = time.time()
    with server(["redis-server"], "--dir", directory) as (_, _, client):
        assert client.call("DBSIZE") == count
        return time.time() - began


def restore() -> None:
    """Peak memory of the agent and of restores; and the time of a restore, beside Redis's to load the same data."""
    for count, size in [(200_000, 1000), *SHAPES]:
        with minio(), tempfile.TemporaryDirectory() as directory:
            archive = "s3://backups/shop"
            with server(SERVER) as (_, port, client):
                fill(client, count, size)
                with archiving(port, archive) as agent:
                    quiet = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 1))
                    time.sleep(1)
                    write(port, 200_000_000 // (size + 50), count, size)
                    peaks = {"agent": kib_field(agent, "status", "VmHWM")}
            peaks["restore with the log"] = restore_into_node(archive, count)[1]
            peaks["restore to RDB"] = run_russet("restore", archive, "--time", quiet, "--to-rdb", directory)[1]
            rounds = [(restore_into_node(archive, count, "--time", quiet)[0], load_in_redis(directory, count)) for _ in range(ROUNDS)]
            ours, theirs = (statistics.median(seconds) for seconds in zip(*rounds))
            print(f"{count} values of {size} bytes, {Path(directory, 'dump.rdb').stat().st_size // MIB} MiB as RDB")
            print("  peak MiB:", "; ".join(f"{name} {peak / MIB:.0f}" for name, peak in peaks.items()))
            print(f"  restore from MinIO {ours:.2f} s; Redis's load from disk {theirs:.2f} s", flush=True)


if __name__ == "__main__":
    {"cost": minio()(cost), "restore": restore}.get("".join(sys.argv[1:]), lambda: sys.exit(__doc__))()
