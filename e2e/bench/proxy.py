#!/usr/bin/env python3
"""Measures the proxy beside twemproxy, for docs/measurements.md. Needs `nutcracker`, `redis-cli` and `redis-benchmark`."""

import contextlib
import statistics
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

from commits import port_with_bus
from contest import LOAD_CORE, SERVER_CORE
from report import cell
from rig import RELEASE, Client, await_server, cpu_seconds, free_port, running, until

SHARDS = 3
ROUNDS = 5
# The command, the pipeline's depth, and how many commands are sent.
WORKS = [("set", 16, 400_000), ("get", 16, 400_000), ("get", 1, 60_000)]


def start_servers(stack: contextlib.ExitStack, *options: object) -> list[int]:
    ports = []
    for _ in range(SHARDS):
        port, directory = port_with_bus(), stack.enter_context(tempfile.TemporaryDirectory())
        common = ["--port", port, "--bind", "127.0.0.1", "--dir", directory, "--save", ""]
        stack.enter_context(running("taskset", "-c", LOAD_CORE, RELEASE / "russet-server", *common, *options, stderr=subprocess.DEVNULL))
        await_server(port)
        ports.append(port)
    return ports


def start_russet(stack: contextlib.ExitStack, port: int) -> subprocess.Popen:
    ports = start_servers(stack, "--cluster-enabled", "yes")
    addresses = [f"127.0.0.1:{each}" for each in ports]
    subprocess.run(["redis-cli", "--cluster", "create", *addresses, "--cluster-yes"], check=True, stdout=subprocess.DEVNULL)
    until(lambda: all(b"cluster_state:ok" in Client(each).call("CLUSTER", "INFO") for each in ports))
    command = [RELEASE / "russet", "proxy", f"redis://{addresses[0]}", "--port", port]
    return stack.enter_context(running("taskset", "-c", SERVER_CORE, *command, stderr=subprocess.DEVNULL))


def start_twemproxy(stack: contextlib.ExitStack, port: int) -> subprocess.Popen:
    servers = "".join(f"  - 127.0.0.1:{each}:1\n" for each in start_servers(stack))
    config = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "pool.yml"
    config.write_text(f"pool:\n  listen: 127.0.0.1:{port}\n  redis: true\n  servers:\n{servers}")
    command = ["nutcracker", "--conf-file", config, "--stats-addr", "127.0.0.1", "--stats-port", free_port()]
    return stack.enter_context(running("taskset", "-c", SERVER_CORE, *command, stderr=subprocess.DEVNULL))


def commands_per_cpu_second(pid: int, port: int, command: str, pipeline: int, count: int) -> float:
    load = ["redis-benchmark", "-q", "-p", port, "-t", command, "-P", pipeline, "-n", count, "-c", 50, "-d", 16, "-r", 100_000]
    before = cpu_seconds(pid)
    subprocess.run(["taskset", "-c", str(LOAD_CORE), *map(str, load)], check=True, capture_output=True)
    return count / (cpu_seconds(pid) - before)


def main() -> None:
    with contextlib.ExitStack() as stack:
        proxies = []
        for start in (start_russet, start_twemproxy):
            port = free_port()
            proxies.append((start(stack, port).pid, port))
            until(lambda: Client(port).call("SET", "ready", 1) == "OK")
        print("| Thousands per CPU second | Russet | twemproxy | Ratio |\n|---|--:|--:|--:|")
        for command, pipeline, count in WORKS:
            rates = defaultdict(list)
            for _ in range(ROUNDS):
                for pid, port in proxies:
                    rates[pid].append(commands_per_cpu_second(pid, port, command, pipeline, count) / 1000)
            ours, theirs = rates.values()
            ratio = statistics.median(own / other for own, other in zip(ours, theirs))
            print(f"| {command.upper()}, pipeline of {pipeline} | {cell(ours)} | {cell(theirs)} | {ratio:.2f} |")


if __name__ == "__main__":
    main()
