// Reads the daemon's public keys from Upstash. docs/redis.md explains them, and gives what each function costs.
import { Redis } from '@upstash/redis';

const redis = Redis.fromEnv({ automaticDeserialization: false, signal: () => AbortSignal.timeout(5_000) });

export async function trusted(): Promise<boolean> {
  const [complete, cursor] = await redis.mget<(string | null)[]>('endorse:complete', 'endorse:cursor');
  return complete === '1' && Date.now() - Number(cursor) / 1000 < 10 * 60 * 1000;
}

export const countEndorsers = (subject: string) => redis.scard(`endorse:dids:${subject}`);
export const endorsers = (subject: string) => redis.smembers(`endorse:dids:${subject}`);
export const endorsedBy = (did: string) => redis.smembers(`endorse:by:${did}`);

export async function endorsedByAny(follows: string[]): Promise<string[]> {
  const [first, ...others] = follows.map((did) => `endorse:by:${did}`);
  return first ? ((await redis.sunion(first, ...others)) as string[]) : [];
}

export async function endorsersAmong(follows: string[]): Promise<Map<string, Set<string>>> {
  const found = new Map<string, Set<string>>();
  for (const [did, subjects] of await forEach(follows, (batch, did) => batch.smembers(`endorse:by:${did}`))) {
    for (const subject of subjects) found.set(subject, (found.get(subject) ?? new Set<string>()).add(did));
  }
  return found;
}

export async function labelled(value: string, subjects: string[]): Promise<string[]> {
  const has = subjects.length > 0 ? await redis.smismember(`endorse:label:${value}`, subjects) : [];
  return subjects.filter((_, i) => has[i] === 1);
}

export async function actors(dids: string[]): Promise<Map<string, Actor>> {
  const hashes = await forEach(dids, (batch, did) => batch.hgetall(`endorse:actor:${did}`));
  return new Map(hashes.map(([did, hash]) => [did, { did, ...noFields, ...Object.fromEntries(pairs(hash)) }]));
}

export async function feed(authors: string[], first = 20): Promise<FeedEvent[]> {
  const lists = await forEach(authors, (batch, did) =>
    batch.zrange(`endorse:feed:${did}`, 0, first - 1, { rev: true, withScores: true }));
  const newest = lists
    .flatMap(([did, list]) => pairs(list).map(([member, score]) => ({ did, member, micros: Number(score) })))
    .sort((a, b) => b.micros - a.micros)
    .slice(0, first);
  const profiles = await actors(newest.map(({ did }) => did));
  return newest.map(({ did, member, micros }) => {
    const [kind, uri] = member.split(' ') as [string, string];
    return { id: uri, kind, subjectUri: uri, sortAt: new Date(micros / 1000).toISOString(), actor: profiles.get(did)! };
  });
}

const noFields = { handle: null, pds: null, displayName: null, description: null, avatarCid: null, bannerCid: null };

export type Actor = { did: string } & Record<keyof typeof noFields, string | null>;
export type FeedEvent = { id: string; kind: string; subjectUri: string; sortAt: string; actor: Actor };

/**
 * Sends one command for each distinct DID in one request, and gives each DID with its reply.
 * The client's automatic pipelining would make a request for each SMEMBERS, HGETALL or ZRANGE.
 */
async function forEach(dids: string[], add: (batch: ReturnType<Redis['pipeline']>, did: string) => void) {
  const distinct = [...new Set(dids)];
  const batch = redis.pipeline();
  for (const did of distinct) add(batch, did);
  const replies = distinct.length > 0 ? await batch.exec<string[][]>() : []; // an empty pipeline throws
  return distinct.map((did, i) => [did, replies[i]!] as const);
}

/** Without deserialisation, a hash and a range with scores are both one flat list of strings. */
function pairs(flat: string[]): [string, string][] {
  return Array.from({ length: flat.length / 2 }, (_, i) => [flat[2 * i]!, flat[2 * i + 1]!]);
}
