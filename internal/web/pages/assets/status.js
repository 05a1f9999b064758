// The daemon's own figures, refreshed while the page is in view.
import { $, el, get, number, plural, svg } from "./common.js";

const refreshEvery = 10_000;
const [freeCommands, freeTraffic, freeSize] = [500_000, 10e9, 256e6];
const tones = { ok: "good", connected: "good", done: "good", replaying: "good", running: "good", complete: "good", off: "idle", idle: "idle" };

function duration(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]].find(([size]) => seconds >= size) ?? [0.001, "ms"];
  return `${+(seconds / size).toFixed(seconds < 10 * size ? 1 : 0)} ${unit}`;
}

const ago = (time) => duration(Math.max(1, Math.round((Date.now() - new Date(time)) / 1000)));
const megabytes = (bytes) => `${(bytes / 1e6).toLocaleString("en", { maximumFractionDigits: 1 })} MB`;
const sentence = (...parts) => parts.filter(Boolean).join(" · ");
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

function commands({ ready, store }) {
  if (ready && store.commands === 0) return [figure("0", `the store is the embedded file, of ${megabytes(store.sizeBytes)}`)];
  const used = store.commandsThisMonth;
  const now = new Date();
  const [first, next] = [0, 1].map((n) => Date.UTC(now.getUTCFullYear(), now.getUTCMonth() + n));
  const elapsed = (now - first) / (next - first);
  const gauge = (name, part, tone) => el(`div.gauge.${tone}`, el("p.axis", el("span", name), el("span", `${+(100 * part).toFixed(1)}%`)), bar(part));
  const monthly = (name, share) => gauge(name, share, share > Math.max(elapsed, 0.1) ? "bad" : "good");
  const filled = store.sizeBytes / freeSize;
  return [
    figure(number(used), `of the free tier's ${number(freeCommands)}`),
    monthly("commands used", used / freeCommands),
    monthly(`traffic, ${megabytes(store.bytesThisMonth)}`, store.bytesThisMonth / freeTraffic),
    gauge("month gone", elapsed, "idle"),
    gauge(`size, ${megabytes(store.sizeBytes)}`, filled, filled > 0.8 ? "bad" : "good"),
  ];
}

function ranking(counts, none) {
  const rows = Object.entries(counts).filter(([, n]) => n > 0).sort((a, b) => b[1] - a[1]);
  if (rows.length === 0) return [el("p.quiet", none)];
  return rows.map(([name, n]) => el("div.rank", el("code", { title: name }, name), el("span", number(n)), bar(n / rows[0][1])));
}

const source = (name, state, detail, trouble) =>
  el("div.source", el("b", name), el(`span.state.${tones[state] ?? "bad"}`, state), el("p.quiet", detail), trouble && el("p.problem", trouble));

const socket = (name, s, noun, who = s.host) =>
  source(name, s.state, s.state !== "off" && sentence(who, plural(s.events, noun), s.reconnects && plural(s.reconnects, "reconnect"), s.note),
    s.state === "connected" ? s.fault : s.lastError);

function sources({ stream, store, complete, backfill: b, labelers = {} }) {
  return [
    socket("Stream", stream, "event"),
    source("Store", store.state, sentence(`commit ${store.head}`, store.reloads && plural(store.reloads, "reload"))),
    complete
      ? source("Counts", "complete", "A backfill has tried every repo.")
      : source("Counts", "incomplete", "They may be too low until a backfill with discovery has tried every repo."),
    b && source("Backfill", b.running || b.owed ? "running" : "idle",
      sentence(`${number(b.owed)} owed`, `${number(b.done)} done`, `${number(b.failed)} failed`, b.lastRun && `last job ${ago(b.lastRun)} ago`),
      b.lastError && `Last failure: ${b.lastError}`),
    ...Object.entries(labelers).map(([did, s]) => socket("Labeler", s, "label", did)),
  ].filter(Boolean);
}

function announce(state, alert) {
  $("state").className = `state ${tones[state] ?? "bad"}`;
  $("state").textContent = state;
  $("alert").textContent = alert;
}

function show(status, samples) {
  const { store, memory, ceiling } = status;
  const lag = samples.at(-1)?.lagSeconds ?? status.lagSeconds; // the figure is the chart's last point
  announce(status.status, sentence(
    store.reason && `The store has kept the daemon waiting for ${ago(store.since)}: ${store.reason}`,
    ceiling?.reason && `The daemon is ${ceiling.reason}`,
    ceiling?.passedOver && `A backfill is owed to ${plural(ceiling.passedOver, "account")} once there is memory`,
    status.unfollowed && `A writer of this store leaves out ${status.unfollowed.join(", ")}`,
    [status.stream, ...Object.values(status.labelers ?? {})].some((s) => s.fault) && "A source sends nothing that can be used",
    store.eviction && `Redis may drop keys of the index: turn its ${store.eviction} eviction off`));
  $("about").textContent = sentence(
    status.version, status.readOnly && "replica", `up ${ago(status.started)}`,
    memory.liveBytes && `heap ${number(memory.liveBytes / 2 ** 20)}${memory.limitBytes ? ` of ${number(memory.limitBytes / 2 ** 20)}` : ""} MiB`);
  $("lag").replaceChildren(lag === null ? figure("–", "no event yet") : figure(duration(lag), "behind the clock"), chart(samples, "lagSeconds", duration));
  $("events").replaceChildren(
    figure(number(samples.at(-1)?.eventsPerMinute ?? 0), `${number(status.stream.events)} since the start`), chart(samples, "eventsPerMinute", number));
  $("commands").replaceChildren(...commands(status));
  $("records").replaceChildren(...ranking(status.records, "None yet."));
  $("sources").replaceChildren(...sources(status));
  $("skipped").replaceChildren(...ranking(status.skipped, "Nothing."));
}

async function refresh() {
  try {
    const [status, { samples }] = await Promise.all([get("status"), get("status/history")]);
    show(status, samples);
  } catch (error) {
    announce("unknown", `These figures could not be refreshed: ${error.message}`);
  }
}

const refreshIfSeen = () => document.hidden || refresh();
setInterval(refreshIfSeen, refreshEvery);
document.addEventListener("visibilitychange", refreshIfSeen);
refresh();
