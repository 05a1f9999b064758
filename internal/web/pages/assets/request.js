// Requests to the daemon, their failures in plain words, and the boxes that wait for their answers.
import { $, el, patch } from "./dom.js";

const timeoutSeconds = 30;
const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));

// A temporary failure is one after which it is worth asking again.
const temporary = (message) => Object.assign(new Error(message), { temporary: true });
const unreachable = () => temporary("The daemon cannot be reached.");

// limit counts the refusals of --rate-limit, and the refused requests that have yet to get their answers.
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
  const signal = AbortSignal.timeout(1000 * timeoutSeconds);
  const response = await fetch(url, { signal, ...options }).catch(() => null);
  if (!response) throw signal.aborted ? temporary(`The daemon did not answer in ${timeoutSeconds} seconds.`) : unreachable();
  if (response.status === 429) return waitOut(response, () => send(url, options, reviver));
  // What is not JSON comes from a proxy with no daemon behind it.
  const body = await response.text().then((text) => JSON.parse(text, reviver)).catch(() => null);
  if (!body || [502, 504].includes(response.status)) throw unreachable();
  if (response.status === 503) throw temporary(body.message?.includes("not loaded") ? "The daemon is still loading its index." : "The daemon is busy.");
  return { ok: response.ok && !body.errors, status: response.status, body, ms: performance.now() - began };
}

export async function get(url, options) {
  const { ok, status, body } = await send(url, options);
  if (status >= 500) throw temporary("The daemon failed, and its log says why.");
  if (!ok) throw new Error(body.errors?.[0].message ?? body.message);
  return body;
}

export const post = (body) => ({ method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });
export const graphql = async (query, variables) => (await get("graphql", post({ query, variables }))).data;

// profile selects what names an account.
export const profile = "{ did handle displayName }";

// firstAwards selects the oldest endorsement awards. Their authors are likely to have a closure.
export const firstAwards = (count) =>
  `awards: appCertifiedBadgeAward(first: ${count}, sortDirection: ASC, where: {badgeType: {eq: "endorsement"}}) { edges { node { did } } }`;

// remember asks again only when the arguments change, or after a temporary failure.
// So an argument that load ignores says when its answer is out of date.
export function remember(load) {
  let lastKey, answer;
  return (...args) => {
    const key = JSON.stringify(args);
    if (key === lastKey) return answer;
    lastKey = key;
    answer = load(...args);
    answer.catch((error) => {
      if (error.temporary && lastKey === key) lastKey = null;
    });
    return answer;
  };
}

export const problem = (error) => el("p.problem", { role: "alert" }, error.message);

// fill patches a box with what build gives, or with its error, and tries again after a temporary failure.
// Answers may come in any order, so each call takes the box's turn, and only the one that still has it may write.
export async function fill(box, build) {
  const turn = Symbol();
  box.turn = turn;
  box.ariaBusy = true;
  // Calls queue at the rate limit, so that those which are overtaken spend none of it.
  if (limit.waiting > 0) await box.building;
  if (box.turn !== turn) return;

  box.building = build().catch((error) => {
    if (!error.temporary) return [problem(error)];
    setTimeout(() => box.turn === turn && fill(box, build), 3000);
    return [el("p.quiet", { role: "status" }, `${error.message} This will appear when it answers.`)];
  });
  const content = await box.building;
  if (box.turn !== turn) return;
  patch(box, content);
  box.ariaBusy = false;
}
