// A block string, a string, a comment, a name with any @ before it, or a bracket.
const tokens = /"""(?:\\"""|[^])*?(?:"""|$)|"(?:\\.|[^"\\\n])*"?|#.*|@?\w+|[{}()]/g;

// operationNames lists the named operations of a document, which may be half written.
export function operationNames(text) {
  const names = new Set();
  let depth = 0, heading = [];
  for (const [token] of text.matchAll(tokens)) {
    if (token === "{" || token === "(") depth++;
    else if (token === "}" || token === ")") depth = Math.max(0, depth - 1);
    else if (depth === 0 && !/^["#]/.test(token)) heading.push(token);
    const [keyword, name] = heading;
    if (/^(query|mutation|subscription)$/.test(keyword) && /^\w/.test(name ?? "")) names.add(name);
    if (depth === 0 && token === "}") heading = [];
  }
  return [...names];
}
