"""The patterns through redis-py, and RQ. The arguments are the ports of three servers."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import random
from uuid import uuid4

import redis
import rq

WORKERS, ROUNDS = 6, 20
TOTAL = WORKERS * ROUNDS
LEASE = 30_000

servers = [redis.Redis("127.0.0.1", int(port), decode_responses=True, socket_timeout=60) for port in sys.argv[1:]]
db = servers[0]
scripts = {path.stem: db.register_script(path.read_text()) for path in Path(__file__).with_name("scripts").iterdir()}


def together(work):
    with ThreadPoolExecutor(WORKERS) as pool:
        return list(pool.map(work, range(WORKERS)))


def each_round(work):
    """Returns how many of the calls gave a true value."""
    return sum(together(lambda worker: sum(bool(work(worker, round)) for round in range(ROUNDS))))


def increment_unsafely():
    db.set("counter", int(db.get("counter") or 0) + 1)


def lock():
    db.set("lock", "crashed", px=50)

    def work(worker, round):
        token = uuid4().hex
        while not db.set("lock", token, nx=True, px=LEASE):
            time.sleep(0.002)
        assert scripts["release"](["lock"], ["stranger"]) == 0
        assert scripts["renew"](["lock"], [token, 3 * LEASE]) == 1 and db.pttl("lock") > LEASE
        increment_unsafely()
        assert scripts["release"](["lock"], [token]) == 1

    each_round(work)
    assert db.get("counter") == str(TOTAL)


def redlock():
    def work(worker, round):
        token, held = uuid4().hex, False
        while not held:
            held = sum(bool(server.set("lock", token, nx=True, px=LEASE)) for server in servers) >= 2
            if held:
                increment_unsafely()
            for server in servers:
                scripts["release"](["lock"], [token], client=server)
            time.sleep(random() * 0.02)

    each_round(work)
    assert db.get("counter") == str(TOTAL)


def flash_sale():
    db.set("stock", 50)

    def buy(pipe):
        in_stock = int(pipe.get("stock")) > 0
        pipe.multi()
        if in_stock:
            pipe.decr("stock").rpush("orders", "watcher")
        return in_stock

    def work(worker, round):
        if worker % 2:
            return scripts["buy"](["stock", "orders"], [worker])
        return db.transaction(buy, "stock", value_from_callable=True)

    assert (each_round(work), db.llen("orders"), db.get("stock")) == (50, 50, "0")


def limiters():
    assert each_round(lambda *_: db.pipeline().incr("window").expire("window", 600, nx=True).execute()[0] <= 25) == 25
    assert 0 < db.ttl("window") <= 600
    began = time.time()
    allowed = each_round(lambda *_: scripts["take_token"](["bucket"], [20, 5]))
    assert 20 <= allowed <= 21 + 5 * (time.time() - began)
    time.sleep(0.25)
    assert scripts["take_token"](["bucket"], [20, 5]) == 1


def leaderboard():
    each_round(lambda worker, round: db.zincrby("board", round + 0.5, f"player{round}"))
    top = [tuple(row) for row in db.zrange("board", 0, 2, desc=True, withscores=True)]
    assert top == [(f"player{round}", WORKERS * (round + 0.5)) for round in (19, 18, 17)]
    assert db.zrevrank("board", "player0") == ROUNDS - 1


def blocking_queue():
    def work(worker):
        if worker == 0:
            for job in [*range(TOTAL), *[-1] * (WORKERS - 1)]:
                db.rpush("queue", job)
            return []
        return list(iter(lambda: int(db.blpop(["queue"], 0)[1]), -1))

    taken = together(work)
    assert all(jobs == sorted(jobs) for jobs in taken) and sorted(sum(taken, [])) == list(range(TOTAL))


def delay_queue():
    began = int(time.time() * 1000)
    due = [began + 3 * job for job in range(TOTAL)]
    db.zadd("delayed", {str(moment): moment for moment in due})

    def work(worker):
        jobs = []
        while db.zcard("delayed"):
            if job := scripts["pop_due"](["delayed"]):
                assert time.time() * 1000 >= int(job)
                jobs.append(int(job))
        return jobs

    assert sorted(sum(together(work), [])) == due


def stream_group():
    db.xgroup_create("jobs", "group", "$", mkstream=True)
    each_round(lambda worker, round: db.xadd("jobs", {"job": worker * ROUNDS + round}))
    with redis.Redis("127.0.0.1", int(sys.argv[1])) as crashed:
        crashed.xreadgroup("group", "crashed", {"jobs": ">"}, count=10)
    assert db.xpending("jobs", "group")["pending"] == 10

    def work(worker):
        acknowledged = 0
        while db.scard("done") < TOTAL:
            fresh = db.xreadgroup("group", f"w{worker}", {"jobs": ">"}, count=3, block=20)
            for id, fields in fresh[0][1] if fresh else db.xautoclaim("jobs", "group", f"w{worker}", 200, count=3)[1]:
                acknowledged += db.pipeline().sadd("done", fields["job"]).xack("jobs", "group", id).execute()[1]
        return acknowledged

    assert (sum(together(work)), db.xpending("jobs", "group")["pending"]) == (TOTAL, 0)


def bloom_guard():
    bloom = db.bf()
    bloom.reserve("seen", 0.01, 200)
    admitted = sum(together(lambda worker: [id for id in range(300) if bloom.add("seen", id)]), [])
    assert len(set(admitted)) == len(admitted) == bloom.card("seen") >= 290
    assert all(bloom.mexists("seen", *range(300))) and sum(bloom.mexists("seen", *range(300, 2300))) < 40


def rq_jobs():
    queue = rq.Queue(connection=redis.Redis("127.0.0.1", int(sys.argv[1])))
    jobs = [queue.enqueue("operator.floordiv", 720, divisor) for divisor in range(10)]
    command = [sys.executable, "-m", "rq.cli", "worker", "--burst", "--url", f"redis://127.0.0.1:{sys.argv[1]}"]
    workers = [subprocess.Popen(command) for _ in range(2)]
    assert [worker.wait() for worker in workers] == [0, 0]
    assert [job.return_value(refresh=True) for job in jobs[1:]] == [720 // divisor for divisor in range(1, 10)]
    assert queue.failed_job_registry.get_job_ids() == [jobs[0].id]


queues = [blocking_queue, delay_queue, stream_group, rq_jobs]
for pattern in [lock, redlock, flash_sale, limiters, leaderboard, bloom_guard, *queues]:
    for server in servers:
        server.flushall()
    pattern()
    print(pattern.__name__, "holds")
