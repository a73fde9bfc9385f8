"""What a client waits while the server does something large."""

import itertools
import time
from collections.abc import Callable

from contest import KEYS, VALUE, Contender, Figures, Row, fill_strings, send_each
from rig import Client, encode, running

INTERVAL = 0.0005
LEAST_SECONDS = 2


def probe(title: str, contender: Contender, port: int, begin: Callable[[], object], is_over: Callable[[], bool]) -> Figures:
    """Times each GET from when it was due, so that a stall counts against all that it held up. Late ones go together."""
    client, waits = Client(port), []
    client.call("CONFIG", "SET", "latency-monitor-threshold", 1)
    began = time.perf_counter()
    begin()
    for batch in itertools.count():
        time.sleep(max(0, began + len(waits) * INTERVAL - time.perf_counter()))
        due = range(len(waits), int((time.perf_counter() - began) / INTERVAL) + 1)
        client.socket.sendall(encode("GET", "probe") * len(due))
        for step in due:
            client.receive()
            waits.append(time.perf_counter() - began - step * INTERVAL)
        if batch % 200 == 0 and len(waits) * INTERVAL >= LEAST_SECONDS and is_over():
            break
    yield Row(title, "ms at p99.9"), sorted(waits)[len(waits) * 999 // 1000] * 1000
    if contender.name == "Russet":
        longest = {event[0]: event[3] for event in client.call("LATENCY", "LATEST")}
        yield Row(title, "whole ms of CPU time in the engine's longest turn"), longest.get(b"event-loop-cpu", 0)


def writer(port: int, keys: int):
    """One connection, at a low priority, so that the probe seldom waits for the core that they share."""
    options = ["-p", port, "-q", "-l", "-c", 1, "-P", 100, "-r", keys]
    return running("nice", "-n", 19, "redis-benchmark", *options, "SET", "key:__rand_int__", VALUE)


def latency(contender: Contender) -> Figures:
    with contender.start() as (_, port, client), writer(port, 100 * KEYS):
        yield from probe("Growth to 5 million keys", contender, port, lambda: None, lambda: client.call("DBSIZE") > 5_000_000)

    with contender.start() as (_, port, client):
        fill_strings(client, KEYS)
        with writer(port, KEYS):
            saver = Client(port)
            is_saved = lambda: client.info("rdb_bgsave_in_progress") == "0"
            yield from probe("A snapshot under writes", contender, port, lambda: saver.socket.sendall(b"BGSAVE\r\n"), is_saved)
        assert saver.receive().startswith("Background") and client.info("rdb_last_bgsave_status") == "ok"

    with contender.start() as (_, port, client):
        deadline = time.time() + 12
        fill_strings(client, KEYS, "PXAT", int(deadline * 1000))
        time.sleep(deadline - time.time())
        yield from probe("3 million keys expire at once", contender, port, lambda: None, lambda: client.call("DBSIZE") == 0)

    with contender.start() as (_, port, client):
        send_each(client, 5_000_000, "SADD", "set", "element:#")
        remover = Client(port)
        is_freed = lambda: client.info("lazyfree_pending_objects") == "0"
        yield from probe("UNLINK of 5 million members", contender, port, lambda: remover.socket.sendall(b"UNLINK set\r\n"), is_freed)
        assert remover.receive() == 1
