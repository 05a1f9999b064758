// The status page. It polls /status while it is in view, and redraws every panel from that.
import "./closure.js";
import { $, el, patch, svg } from "./dom.js";
import "./endorsers.js";
import { ago, bytes, duration, moment, number, plural, sentence } from "./format.js";
import { openLookups, showLookups } from "./lookup.js";
import { get, limit, post, remember } from "./request.js";

const tones = { ok: "good", connected: "good", done: "good", replaying: "good", running: "good", complete: "good", off: "idle", idle: "idle", loading: "idle" };

const figure = (value, note) => el("p.figure", el("strong", value), el("span.quiet", note));
const bar = (share) => el("div.bar", el("i", { style: { width: `${Math.min(100, 100 * share)}%` } }));

function chart(samples, field, format) {
  const points = samples.filter((s) => s[field] !== null).map((s) => [new Date(s.at), s[field]]);
  if (points.length < 2) return el("div", el("div.chart.quiet", "A point is added every 10 seconds."), el("div.axis"));
  const [start, end] = [points[0][0], points.at(-1)[0]];
  const peak = Math.max(...points.map(([, value]) => value));
  const line = points.map(([at, value]) => `${(100 * (at - start)) / (end - start)} ${100 - (96 * value) / (peak || 1)}`).join("L");
  return el("div",
    el("div.chart", svg([["area", `M0 100L${line}V100Z`], ["line", `M${line}`]])),
    el("p.axis", el("span", `${ago(start)} ago`), el("span", `peak ${format(peak)}`), el("span", "now")));
}

const usesRedis = (store) => store.commands > 0;

function usage({ ready, store, freeTier }) {
  if (!ready) return [el("p.quiet", "This is known once the index is loaded.")];
  if (!usesRedis(store)) {
    return [figure(bytes(store.sizeBytes), "in the file store"), el("p.quiet", "This daemon uses no Redis. The file is measured every few minutes.")];
  }
  const now = new Date();
  const [first, next] = [0, 1].map((n) => Date.UTC(now.getUTCFullYear(), now.getUTCMonth() + n));
  const elapsed = (now - first) / (next - first);
  const gauge = (name, field, format, safe) => {
    const share = store[field] / freeTier[field];
    return el(`div.gauge.${share > safe ? "bad" : "good"}`,
      el("p.axis", el("span", el("b", name), ` ${format(store[field])} of ${format(freeTier[field])}`), el("span", `${+(100 * share).toFixed(1)}%`)),
      bar(share));
  };
  const onPace = Math.max(elapsed, 0.1); // as in `endorsed doctor`
  return [
    gauge("Commands", "commandsThisMonth", number, onPace),
    gauge("Traffic", "bytesThisMonth", bytes, onPace),
    store.sizeBytes ? gauge("Size", "sizeBytes", bytes, 0.8) : el("p.axis", "Redis does not say its size."),
    el("p.axis", `${Math.floor(100 * elapsed)}% of the month has gone.`),
  ];
}

const largestFirst = (counts) => Object.entries(counts).sort((a, b) => b[1] - a[1] || a[0].localeCompare(b[0]));

function records({ ready, records }) {
  if (!ready) return [el("p.quiet", "They are counted once the index is loaded.")];
  const rows = largestFirst(records);
  if (rows.length === 0) return [el("p.quiet", "No collection is indexed. Choose some with --apps or --lexicons.")];
  const row = ([nsid, n]) => el(n > 0 ? "li.rank" : "li.rank.quiet", el("code", nsid), el("span", number(n)), n > 0 && bar(n / rows[0][1]));
  return [el("ul.list", { tabIndex: 0, ariaLabel: "Records by collection" }, ...rows.map(row))];
}

const causes = {
  invalid_record: "A record does not fit its lexicon.",
  collection_not_indexed: "A record is of a collection that is not in --apps or --lexicons.",
  blocked_author: "A record's author is blocked here.",
  author_over_size_limit: "A record's author has reached --author-max-records or --author-max-bytes.",
  author_over_command_limit: "A record's author has used the month's --author-max-commands.",
  too_large_for_store: "A record is larger than the store accepts.",
  bad_listed_record: "A PDS listed a record that cannot be used.",
  oversized_frame: "A frame of the stream, or a line of the file, is too large to read.",
  malformed_frame: "A frame of the stream, or a line of the file, cannot be decoded.",
  invalid_event: "An event lacks a member, or has one of the wrong form.",
  unknown_message: "The stream sent a kind of message that is not known here.",
  malformed_label_frame: "A labeler's frame cannot be decoded.",
  invalid_label: "A label lacks a member, or has one of the wrong form.",
  foreign_label: "A labeler sent a label in another's name.",
  bad_label_signature: "A label's signature does not match its labeler's key.",
};

// resolve gives the daemon's word on some records, by URI. The report has only their URIs.
const resolve = remember(async (uris) => {
  const { records } = uris.length ? await get("records/resolve", post({ records: uris.map((uri) => ({ uri })) })) : { records: [] };
  return new Map(records.map((record) => [record.uri, record]));
});

// explain asks again when the invalid records are others, and once a minute, since one may be edited or taken down.
const explain = ({ skippedExamples }) =>
  resolve((skippedExamples?.invalid_record ?? []).map(({ uri }) => uri), Math.floor(Date.now() / 60_000));

function skipped({ skipped, skippedExamples = {} }, resolved) {
  const rows = largestFirst(skipped);
  if (rows.length === 0) return [el("p.quiet", "Nothing.")];
  const reason = (record) => record && (record.detail ?? (record.deleted ? `It is not served: ${record.reason}.` : "It is valid now."));
  const example = ({ uri, line, error }, indexed) => el("li",
    uri && el("a", indexed && { href: `records/resolve?${new URLSearchParams({ uri })}` }, el("code", uri)),
    el("p", line && `Line ${number(line)}: `, error ?? reason(resolved.get(uri))));
  return rows.map(([cause, n]) => {
    const examples = skippedExamples[cause] ?? [];
    return el("div.source",
      el("code", cause), el("span", number(n)),
      el("p.quiet", causes[cause], examples.length === 0 ? " The log has the first." : examples.length < n && " The latest:"),
      el("ul.examples", ...examples.map((e) => example(e, cause !== "collection_not_indexed"))));
  });
}

const source = (name, state, detail, fault) =>
  el("div.source", el("b", name), el(`span.state.${tones[state] ?? "bad"}`, state), el("p.quiet", detail), fault && el("p.problem", fault));

const socket = (name, s, noun, who = s.host) =>
  source(name, s.state, s.state !== "off" && sentence(who, plural(s.events, noun), s.reconnects && plural(s.reconnects, "reconnect"), s.note),
    s.state === "connected" ? s.fault : s.lastError);

function sources({ stream, store, complete, incomplete = [], repos, unread, unavailable, backfill: b, labelers = {} }) {
  return [
    socket("Stream", stream, "event"),
    source(usesRedis(store) ? "Redis" : "Store", store.state, sentence(`commit ${store.head}`, store.reloads && plural(store.reloads, "reload")), store.reason),
    source("Counts", complete ? "complete" : "incomplete",
      sentence(plural(repos, "repo"), `${number(unread)} unread`, `${number(unavailable)} unavailable`),
      !complete && `They may be wrong: ${incomplete.join("; ")}.`),
    b && source("Backfill", b.running || b.owed ? "running" : "idle",
      sentence(`${number(b.owed)} pending`, `${number(b.done)} done`, `${number(b.failed)} failed`, b.lastRun && `last job ${ago(b.lastRun)} ago`),
      b.lastError && `Last failure: ${b.lastError}`),
    ...Object.entries(labelers).map(([did, s]) => socket("Labeler", s, "label", did)),
  ];
}

// announce sets the state beside the title, and the alert below it. Only a change is read aloud.
function announce(state, alert) {
  $("state").className = `state ${tones[state] ?? "bad"}`;
  patch($("state"), [new Text(state)]);
  patch($("alert"), [alert && new Text(alert)]);
}

function faults({ ready, store, stream, unfollowed, labelers = {} }) {
  return sentence(
    !ready && "The daemon is still loading its index",
    store.state === "superseded" && "A daemon with other apps has taken over the store, so this one only answers",
    store.since && `Waiting since ${moment(store.since)}: ${store.reason}`,
    store.note && `${moment(store.noteSince)}: ${store.note}`,
    unfollowed && `The store's daemon leaves out ${unfollowed.join(", ")}`,
    ready && ["connecting", "stopped"].includes(stream.state) && "The stream is not connected, so new records are late",
    [stream, ...Object.values(labelers)].some((s) => s.fault) && "A source sends nothing that can be used",
    store.eviction && `Redis may drop keys of the index: turn its ${store.eviction} eviction off`);
}

function showFigures(status) {
  const { memory, ready } = status;
  const completing = status.status !== "ok" && !status.complete && `Counts may be wrong, as ${status.incomplete[0]}`;
  announce(ready ? status.status : "loading", faults(status) || completing);
  $("about").textContent = sentence(
    status.version, status.readOnly && "replica", `up ${ago(status.started)}`,
    memory.liveBytes && `heap ${number(memory.liveBytes / 2 ** 20)}${memory.limitBytes ? ` of ${number(memory.limitBytes / 2 ** 20)}` : ""} MiB`);
  patch($("apps"), status.apps.length ? status.apps.map((app) => el("code", app)) : [el("span.quiet", "No built-in app is on.")]);
  $("usage-heading").textContent = usesRedis(status.store) ? "Redis and its free tier" : "Store";
  patch($("usage"), usage(status));
  patch($("records"), records(status));
  patch($("sources"), sources(status));
}

function showCharts({ cursor, lagSeconds, stream, readOnly }, samples) {
  const now = cursor / 1000 + 1000 * lagSeconds; // by the daemon's clock, as the samples are
  const lags = [...samples.filter(({ at }) => new Date(at) < now), { at: now, lagSeconds }];
  patch($("lag"), [
    lagSeconds === null ? figure("–", "no event yet") : figure(duration(lagSeconds), readOnly ? "since the writer's last stored event" : "behind the clock"),
    chart(lags, "lagSeconds", duration),
  ]);
  const rate = samples.length ? number(samples.at(-1).eventsPerMinute) : "–";
  patch($("events"), stream.state === "off"
    ? [figure("–", readOnly ? "a replica follows the store, not the stream" : "no stream is followed")]
    : [figure(rate, `${number(stream.events)} since the start`), chart(samples, "eventsPerMinute", number)]);
}

// Polling. Only /status is waited for, so that a slow answer to anything else cannot keep a fault off the page.

const [hurried, usual, slowest] = [3000, 10_000, 120_000]; // the pause between polls
const readHistory = remember(async () => (await get("status/history")).samples);

let status, samples = [], resolved = new Map();
let timer, pause = usual, refusals = 0, polling = false, fetching;

function showDetails() {
  showCharts(status, samples);
  patch($("skipped"), skipped(status, resolved));
}

// fetchDetails reads what the report does not have. What fails is left as it was, until the next poll.
function fetchDetails() {
  const reads = [
    readHistory(status.started, Math.floor(Date.now() / (2 * usual))).then((answer) => (samples = answer)),
    explain(status).then((answer) => (resolved = answer)),
  ];
  return Promise.allSettled([showLookups(status), ...reads.map((read) => read.then(showDetails))]);
}

async function refresh() {
  try {
    status = await get("status");
  } catch (error) {
    document.body.classList.add("stale");
    announce("unreachable", `${error.message} This page keeps trying${status ? ", and shows what it last knew" : ""}.`);
    return false;
  }
  document.body.classList.remove("stale");
  showFigures(status);
  showDetails();
  fetching ??= fetchDetails().finally(() => (fetching = undefined));
  return true;
}

// Under a rate limit the page slows down, to leave requests for the reader's own use.
async function poll() {
  if (polling || document.hidden) return;
  clearTimeout(timer);
  polling = true;
  let reached = false;
  try {
    reached = await refresh();
  } finally {
    polling = false;
    pause = limit.refusals > refusals ? Math.min(2 * pause, slowest) : Math.max(0.9 * pause, usual);
    refusals = limit.refusals;
    timer = setTimeout(poll, !reached || (!status.ready && pause === usual) ? hurried : pause);
  }
}

document.addEventListener("visibilitychange", poll);
openLookups();
poll();
