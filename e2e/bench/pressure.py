#!/usr/bin/env python3
"""A server under memory pressure, for docs/measurements.md. Usage: pressure.py snapshot|limit|hit-ratio

Needs a release build, with redis-server and redis-benchmark on PATH.
"""

import itertools
import random
import sys
import time

from rig import MIB, RELEASE, Client, children, encode, fill, kib_field, running, server

SERVERS = {"Russet": [RELEASE / "russet-server"], "Redis": ["redis-server"]}


def writer(port: int, keys: int, size: int, pipeline: int = 16):
    return running("redis-benchmark", "-p", port, "-q", "-l", "-t", "set", "-c", 8, "-P", pipeline, "-r", keys, "-d", size)


def snapshot() -> None:
    """Peak memory of a BGSAVE while 2 GB of data is overwritten. A forked child adds the pages that it alone has."""
    for name, program in SERVERS.items():
        with server(program) as (pid, port, client):
            fill(client, 2_000_000, 1000)
            with writer(port, 2_000_000, 1000):
                time.sleep(3)
                before, commands, began = kib_field(pid, "status", "VmRSS"), client.info("total_commands_processed"), time.time()
                client.call("BGSAVE")
                peak = before
                while client.info("rdb_bgsave_in_progress") == "1":
                    copied = sum(kib_field(child, "smaps_rollup", "Private_Dirty") for child in children(pid))
                    peak = max(peak, kib_field(pid, "status", "VmHWM") + copied)
                    time.sleep(0.1)
                writes, seconds = int(client.info("total_commands_processed")) - int(commands), time.time() - began
            assert client.info("rdb_last_bgsave_status") == "ok"
            print(f"{name}: {before // MIB} MiB, then {peak // MIB} MiB (+{peak / before - 1:.1%}); {writes} writes in {seconds:.1f} s")


def limit() -> None:
    """Peak memory with maxmemory at 80% of 1 GiB, through eviction, changing sizes, rewrites and a slow client."""
    options = ["--maxmemory", (1 << 30) * 4 // 5, "--maxmemory-policy", "allkeys-lru", "--appendonly", "yes"]
    with server(SERVERS["Russet"], *options) as (pid, port, client):
        fill(client, 3_000_000, 200)
        slow = Client(port)
        for size in [200, 3000, 60, 20_000, 700, 300_000, 100]:
            with writer(port, 100_000_000, size, pipeline=16 if size < 100_000 else 1):
                client.call("SET", "large", b"x" * MIB)
                slow.socket.sendall(encode("GET", "large") * 2000)
                for _ in range(15):
                    if client.info("aof_rewrite_in_progress") == "0":
                        try:
                            client.call("BGREWRITEAOF")
                        except ConnectionError as refusal:
                            assert "in progress" in str(refusal)
                    slow.socket.recv(1000)
                    time.sleep(1)
            figures = {field: client.info(field) for field in ["evicted_keys", "aof_rewrites", "active_defrag_hits"]}
            print(f"{size}-byte values: peak so far {kib_field(pid, 'status', 'VmHWM') // MIB} MiB; {figures}", flush=True)


def hit_ratio() -> None:
    """A cache of 200-byte values in front of 1 million keys, asked 4 million times by Zipf's law with exponent 0.99."""
    weights = list(itertools.accumulate(rank**-0.99 for rank in range(1, 1_000_001)))
    trace = [b"key:%d" % rank for rank in random.Random(1).choices(range(1_000_000), cum_weights=weights, k=4_000_000)]
    for policy, (name, program) in itertools.product(["allkeys-lru", "allkeys-lfu"], SERVERS.items()):
        with server(program, "--maxmemory", "32mb", "--maxmemory-policy", policy) as (_, _, client):
            hits, began = 0, time.time()
            for start in range(0, len(trace), 200):
                keys = trace[start : start + 200]
                missed = [key for key, value in zip(keys, client.call("MGET", *keys)) if value is None]
                client.socket.sendall(b"".join(encode("SET", key, b"x" * 200) for key in missed))
                for _ in missed:
                    client.receive()
                hits += (200 - len(missed)) * (start >= len(trace) // 4)
                # Both servers keep a key's last use in seconds, so both get the trace at the same pace.
                time.sleep(max(0, began + start / 100_000 - time.time()))
            ratio = hits / (len(trace) * 3 / 4)
            print(f"{name}, {policy}: {ratio:.2%} with {client.call('DBSIZE')} keys, in {time.time() - began:.0f} s", flush=True)


if __name__ == "__main__":
    {"snapshot": snapshot, "limit": limit, "hit-ratio": hit_ratio}.get("".join(sys.argv[1:]), lambda: sys.exit(__doc__))()
