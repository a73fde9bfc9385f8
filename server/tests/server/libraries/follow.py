"""Adds 1 to a key at the start and at each line of input, through one client that is never made anew."""

import itertools
import sys
import time

import redis

mode, port = sys.argv[1], int(sys.argv[2])
if mode == "cluster":
    client = redis.RedisCluster(host="127.0.0.1", port=port)
else:
    client = redis.Sentinel([("127.0.0.1", port)]).master_for("mymaster")

for _ in itertools.chain([""], sys.stdin):
    deadline = time.monotonic() + 30
    while True:
        try:
            print(client.incr("b"), flush=True)
            break
        except (redis.RedisError, redis.exceptions.RedisClusterException):
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)
