// Stand-ins for the names of Semble's that examples/semble/worker.js uses. That file is appended to this one.
import { Bridge } from './bridge.mjs';

const options = JSON.parse(process.argv[2]);
process.env.ENDORSED_URL = options.daemon;
process.stdin.on('end', () => process.exit()).resume();

const ok = (value) => ({ isOk: () => true, unwrap: () => value });
const keyOf = (uri) => uri.split('/').at(-1);

const configService = { getAtProtoCollections: () => ({ ...options.collections }) };
const loadPlace = async () => options.place || undefined;
const savePlace = async (place) => console.log('saved', place);

// The database already has the records with the keys "record" and "connection", and only one method finds each.
const repositories = {
  atUriResolutionService: {
    resolveAtUri: async (uri) => ok(keyOf(uri) === 'record' ? { uri } : null),
    resolveConnectionId: async (uri) => ok(keyOf(uri) === 'connection' ? { uri } : null),
  },
};

const processFirehoseEventUseCase = {
  async execute({ eventType, atUri, record }) {
    if (keyOf(atUri) === options.failOn) throw new Error('the database is away');
    console.log('handled', eventType, keyOf(atUri), record?.$type ?? '');
    return ok();
  },
};

const FirehoseEvent = {
  fromEvent: ({ event, uri, record }) =>
    keyOf(uri) === 'refused' ? { isOk: () => false } : ok({ eventType: event, atUri: uri, record }),
};

class FirehoseEventHandler {
  #queue = Promise.resolve();

  constructor(useCase) {
    this.useCase = useCase;
  }

  handle(request) {
    this.#queue = this.#queue.then(() => this.useCase.execute(request));
  }
}
