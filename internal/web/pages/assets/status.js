// The status page. It polls /status while it is in view, and redraws every panel from that.
import { showClosure } from "./closure.js";
import { $ } from "./dom.js";
import { showEndorsers } from "./endorsers.js";
import { announce, showCharts, showFigures } from "./figures.js";
import { get, limit, remember } from "./request.js";

const [hurried, usual, slowest] = [3000, 10_000, 120_000];
const samples = remember(async () => (await get("status/history")).samples);

let status, timer, pause = usual, polling = false, lost = false;

async function lookUp() {
  if (status) await Promise.all([showEndorsers(status), showClosure(status)]);
}

async function refresh() {
  try {
    status = await get("status");
  } catch (error) {
    lost = true;
    document.body.classList.add("stale");
    announce("unreachable", `${error.message} This page keeps trying${status ? ", and shows what it last knew" : ""}.`);
    return;
  }
  lost = false;
  document.body.classList.remove("stale");
  showFigures(status);
  const charts = samples(status.started, Math.floor(Date.now() / (2 * usual))).catch(() => []);
  await Promise.all([lookUp(), charts.then((history) => showCharts(status, history))]);
}

// Under a rate limit the page slows down, to leave requests for the reader's own use.
async function poll() {
  if (polling || document.hidden) return;
  clearTimeout(timer);
  polling = true;
  const refusals = limit.refusals;
  try {
    await refresh();
  } finally {
    polling = false;
    pause = limit.refusals > refusals ? Math.min(2 * pause, slowest) : Math.max(0.9 * pause, usual);
    timer = setTimeout(poll, lost || (!status.ready && pause === usual) ? hurried : pause);
  }
}

addEventListener("popstate", lookUp);
document.addEventListener("visibilitychange", poll);
poll();
