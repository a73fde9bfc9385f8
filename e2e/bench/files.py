"""AOF replay, RDB save and RDB load of 2 GB. There is no load, so a server has both cores. Needs 8 GB in $TMPDIR."""

import contextlib
import functools
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from contest import BOTH_CORES, Contender, Figures, Row
from rig import SHAPES, Client, encode, pairs, warm

AOF = "appendonlydir/appendonly.aof.1.incr.aof"


@functools.cache
def directory_with_aof(count: int, size: int) -> tempfile.TemporaryDirectory:
    directory = tempfile.TemporaryDirectory()
    path = Path(directory.name, AOF)
    path.parent.mkdir()
    path.with_name("appendonly.aof.manifest").write_text(f"file {path.name} seq 1 type i\n")
    with path.open("wb") as file:
        template = encode("SET", "k" * 16, "v" * size).replace(b"k" * 16, b"%s").replace(b"v" * size, b"%s")
        file.writelines(template % pair for pair in pairs(range(count), size))
        os.fsync(file.fileno())
    return directory


@contextlib.contextmanager
def loaded(contender: Contender, count: int, file: Path, *options: object) -> Iterator[tuple[Client, float]]:
    """Gives a client, and the seconds until the server answered."""
    warm(file)
    began = time.time()
    # Russet does not compress, and the peers are faster when they do not.
    with contender.start("--auto-aof-rewrite-percentage", 0, "--rdbcompression", "no", *options, cores=BOTH_CORES) as (_, _, client):
        seconds = time.time() - began
        assert client.call("DBSIZE") == count
        yield client, seconds


def files(contender: Contender) -> Figures:
    for count, size in SHAPES:
        directory = Path(directory_with_aof(count, size).name)
        aof, rdb, shape = directory / AOF, directory / "dump.rdb", f"{count // 1_000_000} million values of {size} bytes"
        before = aof.stat()
        with loaded(contender, count, aof, "--dir", directory, "--appendonly", "yes") as (client, seconds):
            yield Row(f"AOF replay, {shape}", "seconds"), seconds
            began = time.time()
            client.call("SAVE")
            yield Row(f"RDB save, {shape}", "seconds"), time.time() - began
        os.truncate(aof, before.st_size)
        # An AOF that looks newer than the RDB file is loaded too, to compare the two.
        os.utime(aof, ns=(before.st_atime_ns, before.st_mtime_ns))
        with loaded(contender, count, rdb, "--dir", directory) as (_, seconds):
            yield Row(f"RDB load, {shape}", "seconds"), seconds
        rdb.unlink()
