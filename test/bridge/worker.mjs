// A handler with a queue, which finishes as many changes as each line of its input allows. It prints all that happens.
import { createInterface } from 'node:readline';
import { Bridge } from './bridge.mjs';

const { place, ...options } = JSON.parse(process.argv[2]);
const queue = [];
let allowed = 0;
let working = false;
let last; // the key of the last change that was handled

// Observes the client's requests, and leaves them as they are.
const request = globalThis.fetch;
globalThis.fetch = async (url, init) => {
  const response = await request(url, init);
  console.log('request', response.status, init.headers['Last-Event-ID'] ?? url.searchParams.get('after'));
  return response;
};

const bridge = new Bridge({
  ...options,
  retryMs: 50,
  wanted: (change) => change.rkey !== 'unwanted',
  save(at) {
    if (last === 'unsaved') throw new Error('the database is away');
    console.log('saved', at);
  },
  enqueue(change) {
    queue.push(change);
    console.log('queued', queue.length);
    work();
  },
});

async function work() {
  if (working) return;
  working = true;
  for (; allowed > 0 && queue.length > 0; allowed--) {
    const { op, rkey, record, cause } = queue.shift();
    console.log('handled', op, rkey, cause ?? record.$type);
    last = rkey;
    await bridge.handled();
  }
  working = false;
}

bridge.start(place || undefined);
for await (const line of createInterface(process.stdin)) {
  allowed += Number(line);
  work();
}
await bridge.stop();
