#!/usr/bin/env python3
"""Measures what committed writes cost, for docs/benchmarks.md.

Needs what compare.py does, and valkey-benchmark 9, which can send WAIT after each SET.
"""

import argparse
import contextlib
import csv
import os
import socket
import statistics
import subprocess
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from contest import LOAD_CORE, SERVER_CORE, VALUE
from report import cell
from rig import RELEASE, Client, await_server, free_port, running, until

SET = ["SET", "key:__rand_int__", VALUE]
SET_AND_WAIT = [*SET, ";", "WAIT", "1", "0"]
RELAY_HOST = "127.0.0.2"
ONE_WAY_SECONDS = 0.0004
BUS_OFFSET = 10_000


@dataclass(frozen=True)
class Load:
    """`count` is of SETs."""

    port: int
    command: list[str]
    clients: int
    pipeline: int
    count: int

    def run(self) -> float:
        """Gives SETs a second."""
        requests = self.count * (2 if self.command == SET_AND_WAIT else 1)
        options = ["-p", self.port, "-c", self.clients, "-P", self.pipeline, "-n", requests, "-r", 100_000, "--csv"]
        output = subprocess.check_output(["valkey-benchmark", *map(str, options), *self.command], text=True, stderr=subprocess.DEVNULL)
        return float(next(csv.DictReader(output.splitlines()))["rps"]) * self.count / requests


def port_with_bus() -> int:
    return next(port for port in iter(free_port, None) if port + BUS_OFFSET < 65_536)


def start(stack: contextlib.ExitStack, program: object, port: int, core: int, *options: object) -> Client:
    directory = stack.enter_context(tempfile.TemporaryDirectory())
    common = ["--port", port, "--bind", "127.0.0.1", "--dir", directory, "--save", "", "--appendonly", "yes", "--auto-aof-rewrite-percentage", 0]
    stack.enter_context(running("taskset", "-c", core, program, *common, *options, stderr=subprocess.DEVNULL))
    until(lambda: Client(port).call("PING") == "PONG")
    return Client(port)


def russet(stack: contextlib.ExitStack, count: int, durability: str, is_distant: bool = False) -> int:
    """A managed primary and its replicas. Gives the primary's port."""
    ports = [port_with_bus() for _ in range(count)]
    host = RELAY_HOST if is_distant else "127.0.0.1"
    if is_distant:
        for port in ports:
            relay(port)
            relay(port + BUS_OFFSET)
    shared = ["--deployment-id", "bench", "--shard-name", 0, "--peer-host", host, "--durability", durability, "--peers", *(f"{host}:{port}" for port in ports)]
    nodes = [start(stack, RELEASE / "russet-server", port, LOAD_CORE if number else SERVER_CORE, "--node-name", number, *shared) for number, port in enumerate(ports)]
    nodes[0].call("RUSSET", "BOOTSTRAP")
    await_server(ports[0])
    until(lambda: nodes[0].call("WAIT", count - 1, 10) == count - 1)
    if durability == "synchronous":
        until(lambda: nodes[0].info("in_sync_copies") == str(count))
    return ports[0]


def redis(stack: contextlib.ExitStack, count: int, *options: object, is_distant: bool = False) -> int:
    port = free_port()
    primary = start(stack, "redis-server", port, SERVER_CORE, "--repl-diskless-sync-delay", 0, *options)
    if is_distant:
        relay(port)
    for _ in range(count - 1):
        start(stack, "redis-server", free_port(), LOAD_CORE, "--replicaof", RELAY_HOST if is_distant else "127.0.0.1", port)
    until(lambda: primary.call("WAIT", count - 1, 10) == count - 1)
    return port


def relay(port: int) -> None:
    """Passes connections on from RELAY_HOST, and holds all bytes back for a moment."""

    def carry(source: socket.socket, sink: socket.socket) -> None:
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.suppress(OSError):
            while piece := source.recv(1 << 20):
                time.sleep(ONE_WAY_SECONDS)
                sink.sendall(piece)
        sink.close()

    def accept(listener: socket.socket) -> None:
        while True:
            near, _ = listener.accept()
            with contextlib.suppress(OSError):
                far = socket.create_connection(("127.0.0.1", port))
                for ends in [(near, far), (far, near)]:
                    threading.Thread(target=carry, args=ends, daemon=True).start()

    threading.Thread(target=accept, args=[socket.create_server((RELAY_HOST, port))], daemon=True).start()


def median_millis(client: Client, *commands: list[str]) -> float:
    def once() -> float:
        began = time.perf_counter()
        for command in commands:
            client.call(*command)
        return (time.perf_counter() - began) * 1000

    return statistics.median(once() for _ in range(1000))


def throughput(rounds: int) -> Iterator[tuple[str, list[float]]]:
    """All servers are up, and take turns, as the machine's speed drifts."""
    with contextlib.ExitStack() as stack:
        committed, at_once, stock = russet(stack, 2, "synchronous"), russet(stack, 2, "asynchronous"), redis(stack, 2)
        alone, stock_alone = russet(stack, 1, "synchronous"), redis(stack, 1, "--appendfsync", "always")
        loads = {
            "Pipelined, one replica: Russet, committed": Load(committed, SET, 50, 16, 400_000),
            "Pipelined, one replica: Russet, asynchronous": Load(at_once, SET, 50, 16, 400_000),
            "Pipelined, one replica: Redis, asynchronous": Load(stock, SET, 50, 16, 400_000),
            "No pipeline, one replica: Russet, committed": Load(committed, SET, 50, 1, 50_000),
            "No pipeline, one replica: Russet, asynchronous": Load(at_once, SET, 50, 1, 50_000),
            "No pipeline, one replica: Redis, with WAIT 1": Load(stock, SET_AND_WAIT, 50, 1, 50_000),
            "Pipelined, alone: Russet, committed": Load(alone, SET, 50, 16, 200_000),
            "Pipelined, alone: Redis, appendfsync always": Load(stock_alone, SET, 50, 16, 200_000),
            "No pipeline, alone: Russet, committed": Load(alone, SET, 50, 1, 20_000),
            "No pipeline, alone: Redis, appendfsync always": Load(stock_alone, SET, 50, 1, 20_000),
        }
        rates = defaultdict(list)
        for _ in range(rounds):
            for title, load in loads.items():
                rates[title].append(load.run() / 1000)
                # The next load must not pay for this one's disk and replica.
                settler = Client(load.port)
                settler.call(*SET)
                settler.call("WAITAOF", 1, int(settler.info("connected_slaves")), 60_000)
        assert Client(committed).info("in_sync_copies") == "2"
        yield from rates.items()


def latency() -> Iterator[tuple[str, float]]:
    with contextlib.ExitStack() as stack:
        near, far, stock = russet(stack, 2, "synchronous"), russet(stack, 2, "synchronous", True), redis(stack, 2, is_distant=True)
        yield "A round trip between the distant nodes", median_millis(Client(far, RELAY_HOST), ["PING"])
        yield "Russet, committed, with the replica on loopback", median_millis(Client(near), SET)
        yield "Russet, committed, with a distant replica", median_millis(Client(far), SET)
        yield "Redis, and then WAIT 1, with a distant replica", median_millis(Client(stock), SET, ["WAIT", "1", "0"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    rounds = parser.parse_args().rounds
    os.sched_setaffinity(0, {LOAD_CORE})
    print("| SET from 50 clients | Thousands a second |\n|---|--:|")
    for title, rates in throughput(rounds):
        print(f"| {title} | {cell(rates)} |")
    print("\n| One client's SET | Median, ms |\n|---|--:|")
    for title, millis in latency():
        print(f"| {title} | {millis:.2f} |")


if __name__ == "__main__":
    main()
