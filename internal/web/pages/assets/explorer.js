// An editor for one request, and the schema, which is read a type at a time.
import { $, appsOn, el, fill, graphql, post } from "./common.js";
import examples from "./examples.js";

const mostColoured = 200_000; // characters; an element for each token of more would stall the page

// colour splits JSON at its strings, so the odd pieces are keys and string values.
function colour(json) {
  const pieces = json.length > mostColoured ? [json] : json.split(/("(?:[^"\\]|\\.)*":?)/);
  const block = el("pre", { tabIndex: 0 });
  pieces.forEach((piece, i) => block.append(i % 2 ? el(piece.endsWith(":") ? "span.quiet" : "span.string", piece) : piece));
  return block;
}

function variables() {
  try {
    return JSON.parse($("variables").value.trim() || "{}", exactly);
  } catch (error) {
    throw new Error(`The variables are not JSON: ${error.message}`);
  }
}

// exactly keeps an Int64's digits, in browsers that can.
const exactly = (_, value, context) => (typeof value === "number" && JSON.rawJSON ? JSON.rawJSON(context.source) : value);

const run = () => fill($("result"), async () => {
  const began = performance.now();
  const response = await fetch("graphql", post({ query: $("query").value, variables: variables() }));
  const body = JSON.parse(await response.text(), exactly);
  const outcome = `${response.status} in ${Math.round(performance.now() - began)} ms${body.errors ? ", with errors" : ""}`;
  return [el(`p.state.${response.ok && !body.errors ? "good" : "bad"}`, outcome), colour(JSON.stringify(body, null, 2))];
});

function loadExample() {
  const example = examples[$("examples").value];
  $("query").value = example.query;
  $("variables").value = JSON.stringify(example.variables, null, 2);
  run();
}

const wrappers = 16; // of lists and "!" around a type; any more show as "…"
const typeQuery = `query ($name: String!) {
  type: __type(name: $name) {
    description
    fields { name description type { ...ref } args { name description type { ...ref } } }
    inputFields { name description type { ...ref } }
    enumValues { name description }
    possibleTypes { ...ref }
  }
}
fragment ref on __Type { ${"kind name ofType { ".repeat(wrappers)}kind name ${"} ".repeat(wrappers)}}`;

// browse shows the last of a trail of types.
const browse = (trail) => fill($("schema"), async () => {
  const { type } = await graphql(typeQuery, { name: trail.at(-1) });
  const link = (name, to) => el("button.link", { onclick: () => browse(to) }, name);
  const spell = ({ kind, name, ofType } = {}) =>
    !kind ? ["…"] : kind === "NON_NULL" ? [...spell(ofType), "!"] : kind === "LIST" ? ["[", ...spell(ofType), "]"] : [link(name, [...trail, name])];
  const member = ({ name, description, type, args }) => el("div.member",
    el("code", el("b", name), ...(type ? [": ", ...spell(type)] : [])),
    description && el("p.quiet", description),
    args?.length && el("details", el("summary", args.length > 3 ? `${args.length} arguments` : args.map((a) => a.name).join(", ")), ...args.map(member)));
  return [
    el("p.trail", ...trail.flatMap((name, i) => (i < trail.length - 1 ? [link(name, trail.slice(0, i + 1)), " › "] : el("b", name)))),
    type.description && el("p.quiet", type.description),
    trail.length === 1 && el("p.quiet", "Live updates are under ", link("Subscription", [...trail, "Subscription"]), "."),
    el("div.members",
      ...(type.fields ?? type.inputFields ?? type.enumValues ?? []).map(member),
      ...(type.possibleTypes ?? []).map((ref) => el("div.member", el("code", ...spell(ref))))),
  ];
});

$("examples").onchange = loadExample;
$("request").onsubmit = (event) => {
  event.preventDefault();
  run();
};
document.onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) run();
};
function offer(names) {
  $("examples").replaceChildren(...names.map((name) => el("option", name)));
  loadExample();
}

const ofApps = Object.keys(examples).filter((name) => examples[name].app);
offer(ofApps);
browse(["Query"]);
const apps = await appsOn().catch(() => null);
const usable = ofApps.filter((name) => apps?.has(examples[name].app) ?? true);
if (usable.length < ofApps.length) offer(usable.length ? usable : ["What can be asked"]);
