// Adds 1 to a key at the start and at each line of input, through one client that is never made anew.

const { createCluster } = require('redis');
const readline = require('readline');
const { setTimeout: sleep } = require('timers/promises');

const client = createCluster({
  rootNodes: [{ url: `redis://127.0.0.1:${process.argv[3]}` }],
  defaults: { disableOfflineQueue: true },
});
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
