// The explorer's editor. Its request is in the address, so a reload, Back and a shared link restore it.
import { $, copy, el, patch } from "./dom.js";
import { drafts, keep } from "./drafts.js";
import { buildExamples } from "./examples.js";
import { fill } from "./fill.js";
import { operationNames } from "./operations.js";
import { result } from "./result.js";
import { loadSchema, showSchema } from "./schema.js";

let examples = [], stored = "", typing;

// A request is held as the fragment of its link, which a browser does not send to any server.
const encode = ({ query, variables = "", operation = "" }) =>
  String(new URLSearchParams(Object.entries({ query, variables, operation }).filter(([, value]) => value)));
const decode = (request) => ({ query: "", variables: "", operation: "", ...Object.fromEntries(new URLSearchParams(request)) });
const edited = () => ({ query: $("query").value, variables: $("variables").value, operation: $("operation").value });
const writeAddress = () => history.replaceState(null, "", `#${stored}`);

function offerOperations(chosen = $("operation").value) {
  const names = operationNames($("query").value);
  const choices = names.length > 1 ? names : [];
  $("operations").hidden = choices.length === 0;
  $("operation").replaceChildren(...choices.map((name) => el("option", { selected: name === chosen }, name)));
}

function offerExamples() {
  const own = drafts().map((request) => ({ group: "Your queries", name: decode(request).query.replace(/\s+/g, " ").slice(0, 60), request }));
  const all = [...own, ...examples.map((example) => ({ ...example, request: encode(example) }))];
  const groups = Map.groupBy(all, ({ group }) => group);
  patch($("examples"), [
    el("option", { value: "", disabled: true }, "Choose an example"),
    ...[...groups].map(([label, items]) => el("optgroup", { label }, ...items.map(({ name, request }) => el("option", { value: request }, name)))),
  ]);
  $("examples").value = all.some(({ request }) => request === stored) ? stored : "";
}

// hold makes a request the present one.
function hold(request) {
  stored = request;
  $("link").hidden = true;
  offerExamples();
}

// store puts an edit in the address and among the drafts.
function store() {
  const request = encode(edited());
  if ($("query").value.trim()) keep(request, stored);
  hold(request);
  clearTimeout(typing);
  typing = setTimeout(writeAddress, 150); // browsers refuse to change it at the pace of a held key
}

function run() {
  const request = edited();
  fill($("result"), async () => (request.query ? result(request) : []));
}

function load(request) {
  const { query, variables, operation } = decode(request);
  $("query").value = query;
  $("variables").value = variables;
  offerOperations(operation);
  hold(encode(edited()));
  writeAddress();
  run();
}

$("examples").onchange = ({ target: { value } }) => {
  writeAddress();
  history.pushState(null, "", `#${value}`);
  load(value);
};
$("query").oninput = $("variables").oninput = () => {
  offerOperations();
  store();
};
$("operation").onchange = () => {
  store();
  writeAddress();
  run();
};
$("request").onsubmit = (event) => {
  event.preventDefault();
  run();
  $("result").previousElementSibling.scrollIntoView({ block: "nearest" }); // on a phone it is below the editor
};
$("share").onclick = () => {
  $("link").value = new URL(`#${stored}`, location);
  copy($("link"), $("share"));
};
document.onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) run();
};
addEventListener("popstate", () => load(location.hash.slice(1)));

load(location.hash.slice(1) || (drafts()[0] ?? ""));

fill($("schema"), async () => {
  const schema = await loadSchema();
  examples = await buildExamples(schema);
  if ($("query").value) offerExamples();
  else load(encode(examples[0]));
  return showSchema(schema);
});
