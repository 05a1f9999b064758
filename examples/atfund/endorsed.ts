// Puts the daemon in front of two of at.fund's functions. docs/at-fund.md shows how to wire it in.

export const settings = {
  /** Without a URL, at.fund's own functions answer everything. */
  url: process.env.ENDORSED_URL,
  /** The daemon's --rate-limit-bypass, since all of at.fund's users share its few addresses. */
  bypass: process.env.ENDORSED_RATE_LIMIT_BYPASS,
  /** For one request, with its body. The daemon may spend two seconds of it on look-ups. */
  timeoutMs: 5_000,
  /** How long a silent daemon is left alone. A scan asks about every follow, and must not wait for each. */
  restMs: 30_000,
  /** How often a list is begun before its hostnames are given up on. */
  attempts: 3,
};

/** A list that may be whole if it is begun again, since the daemon's look-ups go on after it has answered. */
class Unmerged extends Error {}

let silentAt = -Infinity;

/** Gives an answer from a complete index, or throws. */
async function ask<Answer>(path: string, body?: object): Promise<Answer> {
  if (Date.now() - silentAt < settings.restMs) throw new Error('the daemon was silent a moment ago');
  let response: Response;
  let text: string;
  try {
    response = await fetch(settings.url?.replace(/\/$/, '') + path, {
      method: body ? 'POST' : 'GET',
      body: body && JSON.stringify(body),
      headers: settings.bypass ? { 'X-RateLimit-Bypass': settings.bypass } : {},
      signal: AbortSignal.timeout(settings.timeoutMs),
    });
    text = await response.text();
  } catch (error) {
    silentAt = Date.now();
    throw error;
  }
  if (response.status === 409) throw new Unmerged('other hostnames are merged than on the page before');
  if (!response.ok) throw new Error(`status ${response.status}: ${text.slice(0, 200)}`);
  if (response.headers.get('Index-Complete') !== 'true') throw new Error('the index is not complete');
  return JSON.parse(text);
}

let warnedAt = -Infinity;

async function orElse<Result>(fromDaemon: () => Promise<Result>, fallback: () => Promise<Result>): Promise<Result> {
  try {
    if (settings.url) return await fromDaemon();
  } catch (error) {
    if (Date.now() - warnedAt >= settings.restMs) {
      warnedAt = Date.now();
      console.warn(`endorsed: falling back: ${error}`);
    }
  }
  return fallback();
}

/** The follows who endorse each DID. */
export type Endorsers = Map<string, Set<string>>;

type NetworkPage = { subjects: { subject: string; endorsers: string[] }[]; unmerged?: boolean; cursor: string | null };

async function readList(follows: string[]): Promise<Endorsers> {
  const found: Endorsers = new Map();
  let cursor: string | null = null;
  do {
    const page: NetworkPage = await ask('/endorsements/network', { follows, merge: true, limit: 1000, cursor });
    if (page.unmerged) throw new Unmerged('some hostnames were not looked up');
    for (const { subject, endorsers } of page.subjects) {
      if (subject.startsWith('did:')) found.set(subject, new Set(endorsers)); // any other is nobody's handle
    }
    cursor = page.cursor;
  } while (cursor);
  return found;
}

async function readWholeList(follows: string[]): Promise<Endorsers> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await readList(follows);
    } catch (error) {
      if (!(error instanceof Unmerged) || attempt >= settings.attempts) throw error;
    }
  }
}

/** Wrap the scan together with its cache, so that the cache neither holds nor hides the daemon's answers. */
export function endorsementsOr<Rest extends unknown[]>(scan: (follows: string[], ...rest: Rest) => Promise<Endorsers>) {
  return (follows: string[], ...rest: Rest): Promise<Endorsers> =>
    orElse(() => readWholeList(follows), () => scan(follows, ...rest));
}

export type Funding<Channel, Plan> = {
  contributeUrl?: string;
  dependencies?: { uri: string; label?: string }[];
  channels?: Channel[];
  plans?: Plan[];
  needsMigration?: boolean;
};

type FundingPage = {
  contribute: { url: string } | null;
  dependencies: { written: string; label?: string }[];
  channels: { rkey: string }[];
  plans: { rkey: string }[];
  legacy: boolean;
};

type Parser<Parsed> = (rkey: string, record: Record<string, unknown>) => Parsed | null;

const unlessEmpty = <Item>(list: Item[]) => (list.length > 0 ? list : undefined);

function parseAll<Parsed>(records: { rkey: string }[], parse: Parser<Parsed>): Parsed[] | undefined {
  return unlessEmpty(records.flatMap((record) => parse(record.rkey, record) ?? []));
}

/** Like the reader that it wraps, the result gives null for an account without funding details. */
export function fundingOr<Channel, Plan, Rest extends unknown[]>(
  read: (did: string, ...rest: Rest) => Promise<Funding<Channel, Plan> | null>,
  parseChannel: Parser<Channel>,
  parsePlan: Parser<Plan>,
) {
  async function fromDaemon(did: string): Promise<Funding<Channel, Plan> | null> {
    const page: FundingPage = await ask(`/funding?limit=1&subject=${encodeURIComponent(did)}`);
    const details = {
      contributeUrl: page.contribute?.url,
      dependencies: unlessEmpty(page.dependencies.map(({ written, label }) => ({ uri: written, label }))),
      channels: parseAll(page.channels, parseChannel),
      plans: parseAll(page.plans, parsePlan),
    };
    return Object.values(details).some(Boolean) ? { ...details, needsMigration: page.legacy || undefined } : null;
  }
  return (did: string, ...rest: Rest): Promise<Funding<Channel, Plan> | null> =>
    orElse(() => fromDaemon(did), () => read(did, ...rest));
}
