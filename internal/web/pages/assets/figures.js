// The panels that show the daemon's own figures.
import { $, el, patch, svg } from "./dom.js";
import { ago, bytes, duration, number, plural, sentence } from "./format.js";

const tones = { ok: "good", connected: "good", done: "good", replaying: "good", running: "good", complete: "good", off: "idle", idle: "idle", loading: "idle" };

const figure = (value, note) => el("p.figure", el("strong", value), el("span.quiet", note));
const bar = (share) => el("div.bar", el("i", { style: { width: `${Math.min(100, 100 * share)}%` } }));

function chart(samples, field, format) {
  const points = samples.filter((s) => s[field] !== null).map((s) => [new Date(s.at), s[field]]);
  if (points.length < 2) return el("div.chart.quiet", "A point is added every 10 seconds.");
  const [start, end] = [points[0][0], points.at(-1)[0]];
  const peak = Math.max(...points.map(([, value]) => value));
  const line = points.map(([at, value]) => `${(100 * (at - start)) / (end - start)} ${100 - (96 * value) / (peak || 1)}`).join("L");
  return el("div",
    el("div.chart", svg([["area", `M0 100L${line}V100Z`], ["line", `M${line}`]])),
    el("p.axis", el("span", `${ago(start)} ago`), el("span", `peak ${format(peak)}`), el("span", "now")));
}

function usage({ ready, store, freeTier }) {
  if (!ready) return [el("p.quiet", "This is known once the index is loaded.")];
  if (store.commands === 0) {
    return [figure(bytes(store.sizeBytes), "in the embedded file"), el("p.quiet", "This daemon uses no Redis. The file is measured every few minutes.")];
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

function ranking(counts, none) {
  const rows = Object.entries(counts).filter(([, n]) => n > 0).sort((a, b) => b[1] - a[1]);
  if (rows.length === 0) return [el("p.quiet", none)];
  return rows.map(([name, n]) => el("div.rank", el("code", name), el("span", number(n)), bar(n / rows[0][1])));
}

const source = (name, state, detail, trouble) =>
  el("div.source", el("b", name), el(`span.state.${tones[state] ?? "bad"}`, state), el("p.quiet", detail), trouble && el("p.problem", trouble));

const socket = (name, s, noun, who = s.host) =>
  source(name, s.state, s.state !== "off" && sentence(who, plural(s.events, noun), s.reconnects && plural(s.reconnects, "reconnect"), s.note),
    s.state === "connected" ? s.fault : s.lastError);

function sources({ stream, store, complete, incomplete = [], repos, unread, unavailable, backfill: b, labelers = {} }) {
  return [
    socket("Stream", stream, "event"),
    source("Store", store.state, sentence(`commit ${store.head}`, store.reloads && plural(store.reloads, "reload"))),
    source("Counts", complete ? "complete" : "incomplete",
      sentence(plural(repos, "repo"), `${number(unread)} unread`, `${number(unavailable)} unavailable`),
      !complete && `They may be wrong: ${incomplete.join("; ")}.`),
    b && source("Backfill", b.running || b.owed ? "running" : "idle",
      sentence(`${number(b.owed)} owed`, `${number(b.done)} done`, `${number(b.failed)} failed`, b.lastRun && `last job ${ago(b.lastRun)} ago`),
      b.lastError && `Last failure: ${b.lastError}`),
    ...Object.entries(labelers).map(([did, s]) => socket("Labeler", s, "label", did)),
  ];
}

// announce sets the state beside the title, and the alert below it. Only a change is read aloud.
export function announce(state, alert) {
  $("state").className = `state ${tones[state] ?? "bad"}`;
  patch($("state"), [new Text(state)]);
  patch($("alert"), [alert && new Text(alert)]);
}

function troubles({ ready, store, stream, unfollowed, labelers = {} }) {
  return sentence(
    !ready && "The daemon is still loading its index",
    store.state === "superseded" && "A daemon with other apps has taken over the store, so this one only answers",
    store.since && `The store has kept the daemon waiting since ${new Date(store.since).toLocaleTimeString()}: ${store.reason}`,
    unfollowed && `The store's daemon leaves out ${unfollowed.join(", ")}`,
    ready && ["connecting", "stopped"].includes(stream.state) && "The stream is not connected, so new records are late",
    [stream, ...Object.values(labelers)].some((s) => s.fault) && "A source sends nothing that can be used",
    store.eviction && `Redis may drop keys of the index: turn its ${store.eviction} eviction off`);
}

export function showFigures(status) {
  const { memory, ready } = status;
  const completing = status.status !== "ok" && !status.complete && `Counts may be wrong, as ${status.incomplete[0]}`;
  announce(ready ? status.status : "loading", troubles(status) || completing);
  $("about").textContent = sentence(
    status.version, status.readOnly && "replica", `up ${ago(status.started)}`,
    memory.liveBytes && `heap ${number(memory.liveBytes / 2 ** 20)}${memory.limitBytes ? ` of ${number(memory.limitBytes / 2 ** 20)}` : ""} MiB`);
  patch($("apps"), status.apps.length ? status.apps.map((app) => el("code", app)) : [el("span.quiet", "No built-in app is on.")]);
  patch($("usage"), usage(status));
  patch($("records"), ready ? ranking(status.records, "None yet.") : [el("p.quiet", "They are counted once the index is loaded.")]);
  patch($("sources"), sources(status));
  patch($("skipped"), ranking(status.skipped, "Nothing."));
}

export function showCharts({ cursor, lagSeconds, stream, readOnly }, samples) {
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
