// Runs the explorer's request, and lays out its answer.
import { $, el } from "./dom.js";
import { plural, sentence } from "./format.js";
import { post, send } from "./request.js";

const mostColoured = 200_000; // characters; an element for each token of more would stall the page

// exactly keeps an Int64's digits, in browsers that can.
const exactly = (_, value, context) => (Number.isInteger(value) && !Number.isSafeInteger(value) && JSON.rawJSON ? JSON.rawJSON(context.source) : value);

// colour splits JSON at its strings, so the odd pieces are keys and string values.
function colour(json, query) {
  const pieces = json.length > mostColoured ? [json] : json.split(/("(?:[^"\\]|\\.)*":?)/);
  const block = el("pre", { tabIndex: 0, role: "group", ariaLabel: "Data", dataset: { shows: query } });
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

export async function result({ query, variables, operation }) {
  const request = { query, variables: parseVariables(variables), operationName: operation || undefined };
  const { ok, status, body, ms } = await send("graphql", post(request), exactly);
  const errors = ok ? [] : (body.errors ?? [body]);
  const outcome = sentence(ok ? "OK" : plural(errors.length, "error"), `HTTP ${status} in ${Math.round(ms)} ms`);
  return [
    el(`p.state.${ok ? "good" : "bad"}`, { role: "status" }, outcome),
    ...errors.map(failure),
    body.data && colour(JSON.stringify({ data: body.data }, null, 2), query),
  ];
}
