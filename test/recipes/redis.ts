import { Redis } from '@upstash/redis';
import * as keys from '../../examples/redis/keys.js';
import { answerCalls } from './calls.js';

// The client as an app has it by default, and as the example has it.
const parsing = Redis.fromEnv();
const plain = Redis.fromEnv({ automaticDeserialization: false });

const replies = (redis: Redis, did: string) =>
  Promise.all([redis.get('endorse:complete'), redis.smembers(`endorse:by:${did}`), redis.hgetall(`endorse:actor:${did}`)]);

await answerCalls({
  ...keys,
  parsedReplies: (did: string) => replies(parsing, did),
  plainReplies: (did: string) => replies(plain, did),
});
