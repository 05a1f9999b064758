// Feeds a handler that has a queue of its own from /changes. docs/semble.md shows how to wire it in.
import { EventSource } from 'eventsource';

const SNAPSHOT = 'snapshot';

// The feed deletes a hidden account's records, and creates them again if it returns. Semble cannot undo a delete:
// it drops what others hung from the record, and takes the second create for a duplicate. An account is
// deactivated whenever it moves, so only a takedown gets through. If the account is deleted, deletes come again.
const isPause = ({ cause, status }) => cause === 'inactive' && status !== 'takendown';

export class Bridge {
  #options;
  #source; // unset while the bridge waits, or has stopped
  #retry;
  #full = false;
  #place; // of the last event that was received
  #queued = []; // the place and the size of each change that the handler has yet to finish
  #queuedSize = 0;
  #saving = Promise.resolve();

  // `enqueue(change)` is called in the feed's order. The handler must keep that order,
  // and call `handled` once for each change. `wanted(change)` may keep a change from it.
  // `save(place)` stores the text that `start` takes. `maxQueued` counts characters of JSON.
  constructor({ daemon, collections, enqueue, save, wanted = () => true, maxQueued = 4_000_000, retryMs = 5000 }) {
    this.#options = { daemon, collections, enqueue, save, wanted, maxQueued, retryMs };
  }

  // Without a saved place, it starts from a snapshot.
  start(place) {
    this.#place = place ?? SNAPSHOT;
    this.#open();
  }

  // Resolves once the last finished change's place is saved.
  stop() {
    this.#close();
    this.#full = false;
    return this.#saving;
  }

  // Saves the place of the oldest queued change. Once a save has failed, it rejects and saves no more.
  handled() {
    const { place, size } = this.#queued.shift();
    this.#queuedSize -= size;
    if (this.#full && this.#queuedSize <= this.#options.maxQueued / 2) {
      this.#full = false;
      this.#open();
    }
    return this.#save(place);
  }

  #open() {
    const url = new URL('changes', this.#options.daemon.replace(/\/?$/, '/'));
    url.search = new URLSearchParams({ records: true, collection: this.#options.collections, after: this.#place });
    const source = new EventSource(url);
    this.#source = source;
    // A closed source still delivers the rest of the chunk that it was reading.
    const on = (name, listener) => source.addEventListener(name, (event) => source === this.#source && listener(event));
    on('message', (event) => this.#receive(event));
    on('place', (event) => this.#pass(event));
    on('snapshot-end', (event) => this.#pass(event));
    on('too-old', () => this.#recover());
    on('error', (event) => {
      if (event.code === 410) {
        this.#recover();
      } else if (source.readyState === source.CLOSED) { // otherwise it reconnects by itself
        console.error(`bridge: ${url}: ${event.message}`);
        this.#reopen();
      }
    });
  }

  #close() {
    clearTimeout(this.#retry);
    this.#source?.close();
    this.#source = undefined;
  }

  #reopen() {
    this.#close();
    this.#retry = setTimeout(() => this.#open(), this.#options.retryMs);
  }

  #recover() {
    console.error('bridge: the log has passed our place, so a snapshot follows. Deletes in between are lost.');
    this.#place = SNAPSHOT;
    this.#reopen();
  }

  #receive(event) {
    const change = JSON.parse(event.data);
    if (isPause(change) || !this.#options.wanted(change)) {
      this.#pass(event);
      return;
    }
    this.#place = event.lastEventId;
    this.#queued.push({ place: this.#place, size: event.data.length });
    this.#queuedSize += event.data.length;
    // An EventSource cannot be paused. Closing it loses nothing, since every ID resumes the feed.
    if (this.#queuedSize >= this.#options.maxQueued) {
      this.#full = true;
      this.#close();
    }
    this.#options.enqueue(change);
  }

  // An event with nothing to handle is done as soon as those before it are.
  #pass({ lastEventId }) {
    if (lastEventId === this.#place) return;
    this.#place = lastEventId;
    if (this.#queued.length > 0) {
      this.#queued.at(-1).place = lastEventId;
    } else {
      this.#save(lastEventId);
    }
  }

  #save(place) {
    this.#saving = this.#saving.then(() => this.#options.save(place));
    return this.#saving;
  }
}
