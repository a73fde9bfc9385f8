// The patterns through node-redis. The arguments are the ports of three servers.

const assert = require('node:assert/strict');
const { randomUUID } = require('node:crypto');
const { readFileSync } = require('node:fs');
const { setTimeout: sleep } = require('node:timers/promises');
const { createClient, WatchError } = require('redis');

const [WORKERS, ROUNDS, LEASE] = [6, 20, 30_000];
const TOTAL = WORKERS * ROUNDS;
const ports = process.argv.slice(2);

const range = (length, first = 0) => Array.from({ length }, (_, index) => first + index);
const sorted = (numbers) => [...numbers].sort((a, b) => a - b);
const script = (db, name, keys, ...args) =>
  db.eval(readFileSync(`${__dirname}/scripts/${name}.lua`, 'utf8'), { keys, arguments: args.map(String) });

// Runs `work` with a connection of its own to each server.
async function connected(work) {
  const servers = ports.map((port) => createClient({ url: `redis://127.0.0.1:${port}` }));
  await Promise.all(servers.map((server) => server.connect()));
  const result = await work(servers[0], servers);
  await Promise.all(servers.map((server) => server.disconnect()));
  return result;
}

const together = (work) =>
  Promise.all(range(WORKERS).map((worker) => connected((db, servers) => work({ db, servers, worker }))));

// Returns how many of the calls gave a true value.
async function eachRound(work) {
  let count = 0;
  await together(async (context) => {
    for (const round of range(ROUNDS)) if (await work({ ...context, round })) count++;
  });
  return count;
}

const incrementUnsafely = async (db) => db.set('counter', Number(await db.get('counter')) + 1);

const patterns = {
  async lock(db) {
    await db.set('lock', 'crashed', { PX: 50 });
    await eachRound(async ({ db }) => {
      const token = randomUUID();
      while (!(await db.set('lock', token, { NX: true, PX: LEASE }))) await sleep(2);
      assert.equal(await script(db, 'release', ['lock'], 'stranger'), 0);
      assert.equal(await script(db, 'renew', ['lock'], token, 3 * LEASE), 1);
      assert.ok((await db.pTTL('lock')) > LEASE);
      await incrementUnsafely(db);
      assert.equal(await script(db, 'release', ['lock'], token), 1);
    });
    assert.equal(await db.get('counter'), String(TOTAL));
  },

  async redlock(db) {
    await eachRound(async ({ db, servers }) => {
      for (let held = false, token = randomUUID(); !held; await sleep(Math.random() * 20)) {
        const votes = await Promise.all(servers.map((server) => server.set('lock', token, { NX: true, PX: LEASE })));
        held = votes.filter(Boolean).length >= 2;
        if (held) await incrementUnsafely(db);
        await Promise.all(servers.map((server) => script(server, 'release', ['lock'], token)));
      }
    });
    assert.equal(await db.get('counter'), String(TOTAL));
  },

  async flashSale(db) {
    await db.set('stock', 50);
    const sold = await eachRound(async ({ db, worker }) => {
      if (worker % 2) return script(db, 'buy', ['stock', 'orders'], worker);
      for (;;) {
        await db.watch('stock');
        if ((await db.get('stock')) <= 0) return false;
        try {
          return await db.multi().decr('stock').rPush('orders', 'watcher').exec();
        } catch (error) {
          if (!(error instanceof WatchError)) throw error;
        }
      }
    });
    assert.deepEqual([sold, await db.lLen('orders'), await db.get('stock')], [50, 50, '0']);
  },

  async limiters(db) {
    const count = async (db) => (await db.multi().incr('window').expire('window', 600, 'NX').exec())[0];
    assert.equal(await eachRound(async ({ db }) => (await count(db)) <= 25), 25);
    assert.ok((await db.ttl('window')) > 0);
    const began = Date.now();
    const allowed = await eachRound(({ db }) => script(db, 'take_token', ['bucket'], 20, 5));
    assert.ok(allowed >= 20 && allowed <= 21 + (5 * (Date.now() - began)) / 1000);
    await sleep(250);
    assert.equal(await script(db, 'take_token', ['bucket'], 20, 5), 1);
  },

  async leaderboard(db) {
    await eachRound(({ db, round }) => db.zIncrBy('board', round + 0.5, `player${round}`));
    const top = [19, 18, 17].map((round) => ({ value: `player${round}`, score: WORKERS * (round + 0.5) }));
    assert.deepEqual(await db.zRangeWithScores('board', 0, 2, { REV: true }), top);
    assert.equal(await db.zRevRank('board', 'player0'), ROUNDS - 1);
  },

  async blockingQueue() {
    const taken = await together(async ({ db, worker }) => {
      const jobs = [];
      if (worker === 0) {
        for (const job of [...range(TOTAL), ...Array(WORKERS - 1).fill(-1)]) await db.rPush('queue', String(job));
      } else {
        for (let job; (job = Number((await db.blPop('queue', 0)).element)) !== -1; ) jobs.push(job);
      }
      assert.deepEqual(jobs, sorted(jobs));
      return jobs;
    });
    assert.deepEqual(sorted(taken.flat()), range(TOTAL));
  },

  async delayQueue(db) {
    const began = Date.now();
    const due = range(TOTAL).map((job) => began + 3 * job);
    await db.zAdd('delayed', due.map((score) => ({ score, value: String(score) })));
    const jobs = [];
    await together(async ({ db }) => {
      while (await db.zCard('delayed')) {
        const job = Number(await script(db, 'pop_due', ['delayed']));
        assert.ok(Date.now() >= job);
        if (job) jobs.push(job);
      }
    });
    assert.deepEqual(sorted(jobs), due);
  },

  async streamGroup(db) {
    const fresh = { key: 'jobs', id: '>' };
    await db.xGroupCreate('jobs', 'group', '$', { MKSTREAM: true });
    await eachRound(({ db, worker, round }) => db.xAdd('jobs', '*', { job: String(worker * ROUNDS + round) }));
    await connected((crashed) => crashed.xReadGroup('group', 'crashed', fresh, { COUNT: 10 }));
    assert.equal((await db.xPending('jobs', 'group')).pending, 10);
    let acknowledged = 0;
    await together(async ({ db, worker }) => {
      while ((await db.sCard('done')) < TOTAL) {
        const read = await db.xReadGroup('group', `w${worker}`, fresh, { COUNT: 3, BLOCK: 20 });
        const { messages } = read?.[0] ?? (await db.xAutoClaim('jobs', 'group', `w${worker}`, 200, '-', { COUNT: 3 }));
        for (const { id, message } of messages) {
          const [, first] = await db.multi().sAdd('done', message.job).xAck('jobs', 'group', id).exec();
          acknowledged += first;
        }
      }
    });
    assert.deepEqual([acknowledged, (await db.xPending('jobs', 'group')).pending], [TOTAL, 0]);
  },

  async bloomGuard(db) {
    await db.bf.reserve('seen', 0.01, 200);
    const admitted = [];
    await together(async ({ db }) => {
      for (const id of range(300)) if (await db.bf.add('seen', String(id))) admitted.push(id);
    });
    assert.ok(new Set(admitted).size === admitted.length && admitted.length >= 290);
    const found = async (ids) => (await db.bf.mExists('seen', ids.map(String))).filter(Boolean).length;
    assert.equal(await found(range(300)), 300);
    assert.ok((await found(range(2000, 300))) < 40);
  },
};

connected(async (db, servers) => {
  for (const [name, pattern] of Object.entries(patterns)) {
    await Promise.all(servers.map((server) => server.flushAll()));
    await pattern(db);
    console.log(name, 'holds');
  }
});
