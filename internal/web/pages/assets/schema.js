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

// The trail is the way to the type on show. Each step is a path: a type's name, then perhaps one of its fields, and
// one of that field's arguments. A search stays in its box, and is the way back from the trail that began at its hit.
let types, trail = [["Query"]], hit;

const searchWords = () => $("search").value.toLowerCase().split(/[\s.#]+/).filter(Boolean);
const view = () => (trail.length > 0 ? typeView() : searchView(searchWords()));

// browse shows the end of a trail, or the search if it is empty, and goes to the member that is marked.
function browse(to) {
  trail = to;
  $("schema").replaceChildren(...view());
  const [list, marked] = [".members", ".marked"].map((selector) => $("schema").querySelector(selector));
  if (marked) list.scrollTop = marked.closest(".members > *").offsetTop - list.offsetTop; // an argument is shown with its field
  marked?.scrollIntoView({ block: "nearest" });
  $("schema").scrollIntoView({ block: "nearest" });
  (marked ?? $("schema").firstChild).focus({ preventScroll: true });
}

const button = (onclick, ...label) => el("button.link", { onclick }, ...label);

// follow goes on to a path from the member at another, so that the way back leads to that member.
function follow(from, to) {
  if (trail.length > 0) return browse([...trail.slice(0, -1), from, to]);
  hit = from;
  browse([to]);
}

function spell(from, { kind, name, ofType } = {}) {
  if (kind === "NON_NULL") return [...spell(from, ofType), "!"];
  if (kind === "LIST") return ["[", ...spell(from, ofType), "]"];
  return [name ? button(() => follow(from, [name]), name) : "…"];
}

// member shows what is at a path. It is marked if that is the target, and its arguments are open if one of them is.
function member({ description, type, defaultValue, args }, path, target, label = el("b", path.at(-1))) {
  const onTheWay = path.every((name, i) => name === target?.[i]);
  return el(onTheWay && path.length === target.length ? "div.member.marked" : "div.member", { tabIndex: -1 },
    el("code", label, ...(type ? [": ", el("span.type", ...spell(path, type))] : []), defaultValue && ` = ${defaultValue}`),
    description && el("p.quiet", description),
    args?.length && el("details", { open: onTheWay && path.length < target.length },
      el("summary", args.length > 3 ? `${args.length} arguments` : args.map((arg) => arg.name).join(", ")),
      ...args.map((arg) => member(arg, [...path, arg.name], target))));
}

function typeView() {
  const target = trail.at(-1);
  const { name, description, possibleTypes } = types.get(target[0]);
  const steps = trail.slice(0, -1).map(([type], i) => button(() => browse(trail.slice(0, i + 1)), type));
  if (hit) steps.unshift(button(() => browse([]), "Search results"));
  const toType = (type) => button(() => follow([name, type], [type]), type);
  return [
    el("p.trail", { tabIndex: -1 }, ...steps.flatMap((step) => [step, " › "]), el("b", name)),
    el("p.quiet", description),
    el("p.quiet", ...(name === "Query" ? ["Live updates are under ", toType("Subscription"), "."] : [])),
    el("div.members",
      ...membersOf(types.get(name)).map((item) => member(item, [name, item.name], target)),
      ...(possibleTypes ?? []).map((type) => member({}, [name, type.name], target, toType(type.name)))),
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

// searchView has what contains every word. A name comes before a description, a root before other fields,
// and those before the filters and orders that repeat them.
function searchView(words) {
  const has = (text) => words.every((word) => text.toLowerCase().includes(word));
  const rank = ({ item: { name }, path }) => [
    words.some((word) => name.toLowerCase().includes(word)),
    path[0] === "Query" && path.length === 2,
    types.get(path[0]).fields && path.length < 3,
    words.includes(name.toLowerCase()),
  ].reduce((sum, passes) => 2 * sum + (passes ? 1 : 0), 0);
  const found = [...entries()]
    .filter(({ item, path }) => has(`${path.join(".")} ${item.description ?? ""}`))
    .sort((a, b) => rank(b) - rank(a));
  const label = ([type, field, arg]) => (arg ? [`${type}.${field}(`, el("b", arg), ")"] : [field && `${type}.`, el("b", field ?? type)]);
  const row = ({ item, path }) => member(item, path, hit, button(() => follow(path, path), ...label(path)));
  return [
    el("p.quiet", { role: "status" }, found.length > mostFound ? `The first ${mostFound} of ${number(found.length)} results.` : `${plural(found.length, "result")}.`),
    el("div.members", ...found.slice(0, mostFound).map(row)),
  ];
}

function search() {
  hit = undefined;
  trail = searchWords().length > 0 ? [] : [["Query"]];
  return view();
}

// showSchema gives the first view, with any search that was typed while the schema loaded.
export function showSchema(schema) {
  types = schema;
  $("search").oninput = () => $("schema").replaceChildren(...search());
  return search();
}
