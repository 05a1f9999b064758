// Requests to the daemon, and their failures in plain words.
import { $ } from "./dom.js";

const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));

// A passing failure is one that asking again may mend.
const passing = (message) => Object.assign(new Error(message), { passing: true });
const away = () => passing("The daemon cannot be reached.");

// limit counts the refusals of --rate-limit, and is waiting until every refused request has had its answer.
export const limit = { refusals: 0, waiting: 0 };

async function waitOut(refusal, again) {
  limit.refusals++;
  limit.waiting++;
  $("limited").textContent = "The daemon limits the requests of one address, so this page is waiting for its turn.";
  await sleep(1000 * (Number(refusal.headers.get("Retry-After")) || 5));
  return again().finally(() => {
    limit.waiting--;
    if (limit.waiting === 0) $("limited").textContent = "";
  });
}

// send gives the daemon's own answer, whatever its status. It waits out the rate limit.
export async function send(url, options, reviver) {
  const began = performance.now();
  const response = await fetch(url, { signal: AbortSignal.timeout(30_000), ...options }).catch(() => null);
  if (!response) throw away();
  if (response.status === 429) return waitOut(response, () => send(url, options, reviver));
  // What is not JSON comes from a proxy with no daemon behind it.
  const body = await response.text().then((text) => JSON.parse(text, reviver)).catch(() => null);
  if (!body || [502, 504].includes(response.status)) throw away();
  if (response.status === 503) throw passing(body.message?.includes("not loaded") ? "The daemon is still loading its index." : "The daemon is busy.");
  return { ok: response.ok && !body.errors, status: response.status, body, ms: performance.now() - began };
}

export async function get(url, options) {
  const { ok, status, body } = await send(url, options);
  if (status >= 500) throw passing("The daemon failed, and its log says why.");
  if (!ok) throw new Error(body.errors?.[0].message ?? body.message);
  return body;
}

export const post = (body) => ({ method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });
export const graphql = async (query, variables) => (await get("graphql", post({ query, variables }))).data;

// remember asks again only when the arguments change, or after a passing failure.
// So an argument that load ignores says when its answer is out of date.
export function remember(load) {
  let heldKey, held;
  return (...args) => {
    const key = JSON.stringify(args);
    if (key === heldKey) return held;
    heldKey = key;
    held = load(...args);
    held.catch((error) => {
      if (error.passing && heldKey === key) heldKey = null;
    });
    return held;
  };
}
