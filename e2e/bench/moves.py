"""Each server's own atomic move of a third of the slots of 3 million keys, while a client writes to one of them."""

import time

from contest import KEYS, LOAD_CORE, Contender, Figures, Row, fill_strings
from rig import Client, free_port

LAST_SLOT = 5460
KEY_THAT_MOVES = "b"


def move(contender: Contender) -> Figures:
    ports = [free_port(), free_port()]
    options = [["--cluster-enabled", "yes", "--cluster-port", port, "--repl-diskless-sync-delay", 0] for port in ports]
    with contender.start(*options[0]) as (_, source_port, source), contender.start(*options[1], cores=LOAD_CORE) as (_, port, target):
        source.call("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
        source.call("CLUSTER", "MEET", "127.0.0.1", port, ports[1])
        while not all(b"cluster_state:ok" in node.call("CLUSTER", "INFO") for node in [source, target]):
            time.sleep(0.1)
        fill_strings(source, KEYS)
        moving = sum(source.call("CLUSTER", "COUNTKEYSINSLOT", slot) for slot in range(LAST_SLOT + 1))
        homes, target_id = [Client(source_port), Client(port)], target.call("CLUSTER", "MYID")

        began = last = time.perf_counter()
        if contender.name == "Redis":
            target.call("CLUSTER", "MIGRATION", "IMPORT", 0, LAST_SLOT)
        else:
            source.call("CLUSTER", "MIGRATESLOTS", "SLOTSRANGE", 0, LAST_SLOT, "NODE", target_id)
        home, count, pause = 0, 0, 0.0
        while True:
            assert time.perf_counter() < began + 60, "the move did not end"
            try:
                reply = homes[home].call("INCR", KEY_THAT_MOVES)
            except ConnectionError as refusal:
                assert str(refusal).startswith("MOVED"), refusal
                home = 1 - home
                continue
            count, pause, last = count + 1, max(pause, time.perf_counter() - last), time.perf_counter()
            assert reply == count
            if home == 1:
                break
            time.sleep(0.001)
        assert target.call("DBSIZE") == moving + 1
        yield Row("Moving 1 million keys", "ms"), (last - began) * 1000
        yield Row("The longest pause in writes during that move", "ms"), pause * 1000
