#!/usr/bin/env python3
"""Times of AOF replay, RDB save and RDB load, for docs/persistence.md. Usage: files.py [SERVER...]

Needs a release build, with redis-server and valkey-server on PATH, and 5 GB free in $TMPDIR.
"""

import contextlib
import os
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from rig import RELEASE, SHAPES, Client, cpu_seconds, encode, pairs, server, warm

ROUNDS = int(os.environ.get("ROUNDS", 3))
# Russet does not compress, and the peers are faster when they do not.
SERVERS = {
    "Russet": [RELEASE / "russet-server"],
    "Redis": ["redis-server", "--rdbcompression", "no"],
    "Valkey": ["valkey-server", "--rdbcompression", "no"],
}
Timing = tuple[float, float]


def write_aof(directory: Path, count: int, size: int) -> Path:
    (directory / "appendonlydir").mkdir()
    (directory / "appendonlydir/appendonly.aof.manifest").write_text("file appendonly.aof.1.incr.aof seq 1 type i\n")
    path = directory / "appendonlydir/appendonly.aof.1.incr.aof"
    with path.open("wb") as file:
        head = encode("SET", "k" * 16, "v" * size).replace(b"k" * 16, b"%s").replace(b"v" * size, b"%s")
        file.writelines(head % pair for pair in pairs(range(count), size))
        os.fsync(file.fileno())
    return path


@contextlib.contextmanager
def loaded(name: str, count: int, *options: object) -> Iterator[tuple[int, Client, Timing]]:
    began = time.time()
    with server(SERVERS[name], "--auto-aof-rewrite-percentage", 0, *options) as (pid, _, client):
        timing = time.time() - began, cpu_seconds(pid)
        assert client.call("DBSIZE") == count
        yield pid, client, timing


def measure(name: str, count: int, aof: Path) -> Iterator[tuple[str, Timing]]:
    directory, length = aof.parents[1], aof.stat().st_size
    warm(aof)
    with loaded(name, count, "--dir", directory, "--appendonly", "yes") as (pid, client, timing):
        yield "AOF replay", timing
        began, used = time.time(), cpu_seconds(pid)
        client.call("SAVE")
        yield "RDB save", (time.time() - began, cpu_seconds(pid) - used)
    os.truncate(aof, length)
    warm(directory / "dump.rdb")
    with loaded(name, count, "--dir", directory) as (_, _, timing):
        yield "RDB load", timing
    (directory / "dump.rdb").unlink()


def main(names: list[str]) -> None:
    for count, size in SHAPES:
        timings: dict[str, dict[str, list[Timing]]] = defaultdict(lambda: defaultdict(list))
        with tempfile.TemporaryDirectory() as directory:
            aof = write_aof(Path(directory), count, size)
            for name in names * ROUNDS:
                for work, timing in measure(name, count, aof):
                    timings[work][name].append(timing)
        print(f"{count} values of {size} bytes; median seconds of {ROUNDS}, and of CPU")
        for work, by_server in timings.items():
            medians = {name: [statistics.median(it) for it in zip(*found)] for name, found in by_server.items()}
            print(f"  {work}:", "; ".join(f"{name} {wall:.2f} ({cpu:.2f})" for name, (wall, cpu) in medians.items()), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or list(SERVERS))
