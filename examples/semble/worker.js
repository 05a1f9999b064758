// The end of Semble's firehose-worker.ts, from after the creation of processFirehoseEventUseCase. docs/semble.md has the steps.
// It uses that file's names, Bridge from bridge.mjs, and a loadPlace and a savePlace of your own.
const resolver = repositories.atUriResolutionService;
const isStored = async (uri) =>
  (await resolver.resolveAtUri(uri)).unwrap() || (await resolver.resolveConnectionId(uri)).unwrap();
const toEvent = (change) => FirehoseEvent.fromEvent({ ...change, event: change.op });

async function apply(request) {
  // A create may repeat a record, and Semble would store its new version as a second one.
  const repeats = request.eventType === 'create' && (await isStored(request.atUri));
  const result = await processFirehoseEventUseCase.execute(repeats ? { ...request, eventType: 'update' } : request);
  await bridge.handled();
  return result;
}

function exit(error) {
  console.error(error);
  process.exit(1);
}

const handler = new FirehoseEventHandler({ execute: (request) => apply(request).catch(exit) });
const bridge = new Bridge({
  daemon: process.env.ENDORSED_URL,
  collections: Object.values(configService.getAtProtoCollections()),
  wanted: (change) => change.cause !== 'cleanup' && toEvent(change).isOk(),
  enqueue: (change) => handler.handle(toEvent(change).unwrap()),
  save: savePlace,
});
bridge.start(await loadPlace());
