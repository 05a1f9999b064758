// Stands in for at.fund: functions with the signatures of its own, whose answers show that they were called.
import { endorsementsOr, fundingOr, settings } from '../../examples/atfund/endorsed.js';
import { answerCalls } from './calls.js';

type Progress = (done: number, of: number) => void;
type Channel = { key: string; address: unknown };
type Plan = { key: string; cents: unknown };
type Details = { contributeUrl?: string; channels?: Channel[]; plans?: Plan[] };

const kept = new Map<string, Map<string, Set<string>>>();

// Its answers never expire, as at.fund's do not within a test.
async function scanCached(follows: string[], progress?: Progress): Promise<Map<string, Set<string>>> {
  const answer = kept.get(follows.join()) ?? new Map([['scanned', new Set(follows)]]);
  kept.set(follows.join(), answer);
  progress?.(follows.length, follows.length);
  return answer;
}

async function readFromPds(did: string, pds?: string): Promise<Details | null> {
  return { contributeUrl: `read ${did} from ${pds}` };
}

function parseChannelRecord(key: string, record: Record<string, unknown>): Channel {
  return { key, address: record.uri };
}

function parsePlanRecord(key: string, record: Record<string, unknown>): Plan | null {
  return record.name === 'unwanted' ? null : { key, cents: record.amount };
}

export const collectNetworkEndorsementsCached = endorsementsOr(scanCached);
export const fetchFundAtRecords = fundingOr(readFromPds, parseChannelRecord, parsePlanRecord);

let reports = 0;

await answerCalls({
  endorsements: (follows: string[]) => collectNetworkEndorsementsCached(follows, () => reports++),
  funding: fetchFundAtRecords,
  reports: () => reports,
  set: (changes: Partial<typeof settings>) => Object.assign(settings, changes),
});
