// The explorer's editor and result. Its request is in the address, so a reload, Back and a shared link restore it.
import { $, copy, el, patch } from "./dom.js";
import { buildExamples } from "./examples.js";
import { plural, sentence } from "./format.js";
import { fill, post, send } from "./request.js";
import { loadSchema, showSchema } from "./schema.js";

// A request is kept as the fragment of its link, which a browser does not send to any server.
const encode = ({ query, variables = "", operation = "" }) =>
  String(new URLSearchParams(Object.entries({ query, variables, operation }).filter(([, value]) => value)));
const decode = (request) => ({ query: "", variables: "", operation: "", ...Object.fromEntries(new URLSearchParams(request)) });
const edited = () => ({ query: $("query").value, variables: $("variables").value, operation: $("operation").value });

// "Your queries" are the requests that the reader wrote or ran, newest first, in this browser's storage.

const storageKey = "endorsed.drafts";
const mostDrafts = 20;
const labelLength = 60;

function drafts() {
  try {
    return JSON.parse(localStorage.getItem(storageKey)) ?? [];
  } catch {
    return []; // storage is turned off
  }
}

// keep stores a request, in place of any that differs only in its operation, and of the one that it replaces.
function keep(request, replaced) {
  const text = (draft) => encode({ ...decode(draft), operation: "" });
  const others = drafts().filter((draft) => text(draft) !== text(request) && draft !== replaced);
  try {
    localStorage.setItem(storageKey, JSON.stringify([request, ...others].slice(0, mostDrafts)));
  } catch {
    // Storage is full or turned off. The address still has the request.
  }
}

// labels names each draft by its start. Two versions of one query start alike, so the older shows where they part.
function labels(requests) {
  const texts = requests.map(decode).map(({ query, variables }) => `${query} ${variables}`.replace(/\s+/g, " ").trim());
  return texts.map((text, i) => {
    const start = text.slice(0, labelLength);
    const newer = texts.slice(0, i).findLast((other) => other.startsWith(start));
    if (!newer || text.length <= labelLength) return start;
    let same = labelLength;
    while (same < text.length && text[same] === newer[same]) same++;
    return `${start.slice(0, 20)} … ${text.slice(same - 15, same + 25)}`;
  });
}

// Operations.

// A block string, a string, a comment, a name with any @ before it, or a bracket.
const tokens = /"""(?:\\"""|[^])*?(?:"""|$)|"(?:\\.|[^"\\\n])*"?|#.*|@?\w+|[{}()]/g;

// operationsIn lists the operations of a document, which may be half written. One without a name is "".
function operationsIn(text) {
  const names = [];
  let depth = 0, heading = [];
  for (const [token] of text.matchAll(tokens)) {
    if (depth === 0 && token === "{") {
      if (heading[0] !== "fragment") names.push(/^\w/.test(heading[1] ?? "") ? heading[1] : "");
      heading = [];
    }
    if (token === "{" || token === "(") depth++;
    else if (token === "}" || token === ")") depth = Math.max(0, depth - 1);
    else if (depth === 0 && !/^["#]/.test(token)) heading.push(token);
  }
  return names;
}

// The chosen operation is followed by its name when others come and go, and by its position when it is renamed.
let chosen = { name: "", position: 0 };

function offerOperations() {
  const names = operationsIn($("query").value);
  if (chosen.name && names.includes(chosen.name) && names[chosen.position] !== chosen.name) chosen.position = names.indexOf(chosen.name);
  const options = names.length > 1 ? names.map((name, i) => name && el("option", { selected: i === chosen.position }, name)) : [];
  $("operation").replaceChildren(...options.filter(Boolean));
  $("operations").hidden = $("operation").length === 0;
}

// The result.

const mostColoured = 200_000; // characters; an element for each token of more would stall the page

// exactly keeps an Int64's digits, in browsers that can.
const exactly = (_, value, context) => (Number.isInteger(value) && !Number.isSafeInteger(value) && JSON.rawJSON ? JSON.rawJSON(context.source) : value);

// colour splits JSON at its strings, so the odd pieces are keys and string values.
function colour(json) {
  const pieces = json.length > mostColoured ? [json] : json.split(/("(?:[^"\\]|\\.)*":?)/);
  const block = el("pre", { tabIndex: 0, role: "group", ariaLabel: "Data" });
  pieces.forEach((piece, i) => block.append(i % 2 ? el(piece.endsWith(":") ? "span.quiet" : "span.string", piece) : piece));
  return block;
}

function parseVariables(text) {
  try {
    return JSON.parse(text.trim() || "{}", exactly);
  } catch (error) {
    throw new Error(`The variables are not JSON: ${error.message}`);
  }
}

function moveCaret({ line, column }) {
  const lines = $("query").value.split("\n");
  const before = [...lines.slice(0, line - 1), [...(lines[line - 1] ?? "")].slice(0, column - 1).join("")].join("\n");
  $("query").setSelectionRange(before.length, before.length);
  $("query").focus();
}

const failure = ({ message, extensions, path, locations = [] }) => el("div.failure", { role: "alert" },
  el("p", message),
  el("p.quiet", el("code", sentence(extensions?.code, path?.join("."))),
    ...locations.map((at) => el("button.link", { onclick: () => moveCaret(at) }, `line ${at.line}, column ${at.column}`))));

async function result({ query, variables, operation }) {
  const request = { query, variables: parseVariables(variables), operationName: operation || undefined };
  const { ok, status, body, ms } = await send("graphql", post(request), exactly);
  const errors = ok ? [] : (body.errors ?? [body]);
  const outcome = sentence(ok ? "OK" : plural(errors.length, "error"), `HTTP ${status} in ${Math.round(ms)} ms`);
  return [
    el(`p.state.${ok ? "good" : "bad"}`, { role: "status" }, outcome),
    ...errors.map(failure),
    body.data && colour(JSON.stringify({ data: body.data }, null, 2)),
  ];
}

// The editor.

let examples = [];
let current = ""; // the request in the editor
let unfinished = false; // whether current is only a step in typing, whose place in the drafts the next step takes
let addressTimer;

const writeAddress = () => history.replaceState(null, "", `#${current}`);

function offerRequests() {
  const own = drafts();
  const all = [...labels(own).map((name, i) => ({ group: "Your queries", name, request: own[i] })), ...examples];
  const groups = Map.groupBy(all, ({ group }) => group);
  patch($("examples"), [
    el("option", { value: "", disabled: true }, "Choose an example"),
    ...[...groups].map(([label, items]) => el("optgroup", { label }, ...items.map(({ name, request }) => el("option", { value: request }, name)))),
  ]);
  $("examples").value = all.some(({ request }) => request === current) ? current : "";
}

function setCurrent(request) {
  current = request;
  $("link").hidden = true;
  offerRequests();
}

// keepCurrent also keeps a request that came by a link, which is nowhere else once the address has changed.
function keepCurrent() {
  const isExample = examples.some(({ request }) => request === current);
  if (decode(current).query.trim() && !isExample) keep(current);
}

function edit() {
  offerOperations();
  const request = encode(edited());
  if (!unfinished) keepCurrent();
  if ($("query").value.trim()) keep(request, unfinished && current);
  unfinished = true;
  setCurrent(request);
  clearTimeout(addressTimer);
  addressTimer = setTimeout(writeAddress, 150); // browsers refuse to change it at the pace of a held key
}

function run() {
  const request = edited();
  unfinished = false;
  chosen.name = request.operation;
  patch($("result"), [request.query && el("p.state.idle", { role: "status" }, "Running…")]);
  fill($("result"), async () => (request.query ? result(request) : []));
}

function runByHand() {
  keepCurrent();
  offerRequests();
  run();
}

function load(request) {
  const { query, variables, operation } = decode(request);
  $("query").value = query;
  $("variables").value = variables;
  chosen = { name: operation, position: 0 };
  offerOperations();
  setCurrent(encode(edited()));
  writeAddress();
  run();
}

$("examples").onchange = ({ target: { value } }) => {
  writeAddress();
  history.pushState(null, "", `#${value}`);
  load(value);
};
$("query").addEventListener("beforeinput", ({ target: { selectionStart, selectionEnd, value } }) => {
  if (selectionEnd - selectionStart === value.length) unfinished = false; // all is replaced, so another query begins
});
$("query").oninput = $("variables").oninput = edit;
$("operation").onchange = ({ target: { value } }) => {
  chosen.name = value;
  edit();
  writeAddress();
  run();
};
$("request").onsubmit = (event) => {
  event.preventDefault();
  runByHand();
  $("result").previousElementSibling.scrollIntoView({ block: "nearest" }); // on a phone it is below the editor
};
$("share").onclick = () => {
  $("link").value = new URL(`#${current}`, location);
  copy($("link"), $("share"));
};
document.onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) runByHand();
};
addEventListener("popstate", () => load(location.hash.slice(1)));

// The last draft and the first example may come late, and neither takes the editor from a reader who has begun.
const inUse = () => [$("query"), $("variables")].some((field) => field.value || field === document.activeElement);

if (location.hash.length > 1 || !inUse()) load(location.hash.slice(1) || (drafts()[0] ?? ""));
else edit();

fill($("schema"), async () => {
  const schema = await loadSchema();
  examples = (await buildExamples(schema)).map((example) => ({ ...example, request: encode(example) }));
  if (inUse()) offerRequests();
  else load(examples[0].request);
  return showSchema(schema);
});
