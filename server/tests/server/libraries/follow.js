// Adds 1 to a key at the start and at each line of input, through one client that is never made anew.

const { createCluster, createSentinel } = require('redis');
const readline = require('readline');
const { setTimeout: sleep } = require('timers/promises');

const [mode, port] = process.argv.slice(2);
const client =
  mode === 'cluster'
    ? createCluster({ rootNodes: [{ url: `redis://127.0.0.1:${port}` }], defaults: { disableOfflineQueue: true } })
    : createSentinel({ name: 'mymaster', sentinelRootNodes: [{ host: '127.0.0.1', port: Number(port) }] });
client.on('error', () => {});

async function add() {
  const deadline = Date.now() + 30000;
  for (;;) {
    try {
      return console.log(String(await client.incr('b')));
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await sleep(50);
    }
  }
}

(async () => {
  await client.connect();
  await add();
  for await (const _ of readline.createInterface({ input: process.stdin })) await add();
  process.exit(0);
})();
