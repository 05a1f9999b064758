// The schema, to be read a type at a time or searched.
import { $, el } from "./dom.js";
import { number, plural } from "./format.js";
import { graphql, remember } from "./request.js";

const mostFound = 50;
const wrappers = 16; // of lists and "!" around a type; any more show as "…"
const introspection = `{ __schema { types {
  kind name description
  fields { name description type { ...ref } args { ...input } }
  inputFields { ...input }
  enumValues { name description }
  possibleTypes { name }
} } }
fragment input on __InputValue { name description defaultValue type { ...ref } }
fragment ref on __Type { ${"kind name ofType { ".repeat(wrappers)}kind name ${"} ".repeat(wrappers)}}`;

// loadSchema gives the types by name.
export const loadSchema = remember(async () => new Map((await graphql(introspection)).__schema.types.map((type) => [type.name, type])));

const membersOf = (type) => type.fields ?? type.inputFields ?? type.enumValues ?? [];

let types, trail = ["Query"];

function browse(to) {
  trail = to;
  $("search").value = "";
  $("schema").replaceChildren(...view());
  $("schema").querySelector(".trail").focus({ preventScroll: true });
}

const link = (name, to = [...trail, name]) => el("button.link", { onclick: () => browse(to) }, name);

function spell({ kind, name, ofType } = {}) {
  if (kind === "NON_NULL") return [...spell(ofType), "!"];
  if (kind === "LIST") return ["[", ...spell(ofType), "]"];
  return [name ? link(name) : "…"];
}

const member = ({ name, description, type, defaultValue, args }, label = [el("b", name)]) => el("div.member",
  el("code", ...label, ...(type ? [": ", ...spell(type)] : []), defaultValue && ` = ${defaultValue}`),
  description && el("p.quiet", description),
  args?.length && el("details",
    el("summary", args.length > 3 ? `${args.length} arguments` : args.map((arg) => arg.name).join(", ")),
    ...args.map((arg) => member(arg))));

function typeView() {
  const type = types.get(trail.at(-1));
  return [
    el("p.trail", { tabIndex: -1 }, ...trail.flatMap((name, i) => (i < trail.length - 1 ? [link(name, trail.slice(0, i + 1)), " › "] : el("b", name)))),
    el("p.quiet", type.description),
    el("p.quiet", ...(trail.length === 1 ? ["Live updates are under ", link("Subscription"), "."] : [])),
    el("div.members", ...membersOf(type).map((m) => member(m)), ...(type.possibleTypes ?? []).map(({ name }) => member({}, [link(name)]))),
  ];
}

// entries lists all that has a name, with the names that lead to it.
function* entries() {
  for (const type of types.values()) {
    if (type.name.startsWith("__")) continue;
    yield { item: type, path: [type.name] };
    for (const field of membersOf(type)) {
      yield { item: field, path: [type.name, field.name] };
      for (const arg of field.args ?? []) yield { item: arg, path: [type.name, field.name, arg.name] };
    }
  }
}

// searchView has what holds every word. A name comes before a description, a root before other fields,
// and those before the filters and orders that repeat them.
function searchView(words) {
  const has = (text) => words.every((word) => text.toLowerCase().includes(word));
  const rank = ({ item: { name }, path }) => [
    words.some((word) => name.toLowerCase().includes(word)),
    path[0] === "Query" && path.length === 2,
    types.get(path[0]).fields && path.length < 3,
    words.includes(name.toLowerCase()),
  ].reduce((sum, holds) => 2 * sum + (holds ? 1 : 0), 0);
  const found = [...entries()]
    .filter(({ item, path }) => has(`${path.join(".")} ${item.description ?? ""}`))
    .sort((a, b) => rank(b) - rank(a));
  const label = ([type, field, arg]) =>
    [link(type, [...new Set(["Query", type])]), field && ".", ...(arg ? [`${field}(`, el("b", arg), ")"] : [field && el("b", field)])];
  return [
    el("p.quiet", { role: "status" }, found.length > mostFound ? `The first ${mostFound} of ${number(found.length)} results.` : `${plural(found.length, "result")}.`),
    el("div.members", ...found.slice(0, mostFound).map(({ item, path }) => member(item, label(path)))),
  ];
}

function view() {
  const words = $("search").value.toLowerCase().split(/[\s.#]+/).filter(Boolean);
  return words.length ? searchView(words) : typeView();
}

export function showSchema(schema) {
  types = schema;
  $("search").oninput = () => $("schema").replaceChildren(...view());
  return view();
}
