"""Resident memory: the whole process's, over the count of keys or members."""

import itertools
import time
from collections.abc import Callable

from contest import Contender, Figures, Row, fill_strings, send_each
from rig import Client, kib_field

FIELDS = list(itertools.chain.from_iterable((f"field{number}", f"value{number:05}") for number in range(10)))


def fill_hashes(client: Client, count: int) -> None:
    send_each(client, count, "HSET", "key:#", *FIELDS)
    assert client.call("DBSIZE") == count


def fill_sorted_set(client: Client, count: int) -> None:
    for start in range(0, count, 1000):
        # Multiplying by a prime scatters the scores.
        pairs = ((number * 7919 % 1_000_003, b"user:%011d" % number) for number in range(start, start + 1000))
        client.call("ZADD", "scores", *itertools.chain.from_iterable(pairs))
    assert client.call("ZCARD", "scores") == count


DATA: list[tuple[str, int, Callable[[Client, int], None]]] = [
    ("5 million strings", 5_000_000, fill_strings),
    ("5 million strings with a TTL", 5_000_000, lambda client, count: fill_strings(client, count, "EX", 100_000)),
    ("1 million hashes of 10 fields", 1_000_000, fill_hashes),
    ("A sorted set of 1 million members", 1_000_000, fill_sorted_set),
]


def memory(contender: Contender) -> Figures:
    for title, count, fill in DATA:
        with contender.start() as (pid, _, client):
            fill(client, count)
            # Each server ends its rehashing and returns its free pages, as it would in time.
            time.sleep(2)
            client.call("MEMORY", "PURGE")
            yield Row(title, "resident bytes each", is_charted=True), kib_field(pid, "status", "VmRSS") / count
