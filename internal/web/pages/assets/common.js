// Strings reach the page only through el and svg, which make them text nodes.

export const $ = (id) => document.getElementById(id);

// el("p.quiet", {title}, "text", child) makes an element. The properties are optional.
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  if (children[0]?.constructor === Object) {
    const { style, ...properties } = children.shift();
    Object.assign(Object.assign(element, properties).style, style);
  }
  element.append(...children.filter(Boolean));
  return element;
}

// svg stretches paths, each [class, d] on a 100 by 100 grid, over its box.
export function svg(paths) {
  const make = (tag, attributes) => {
    const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const name in attributes) element.setAttribute(name, attributes[name]);
    return element;
  };
  const picture = make("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": true });
  picture.append(...paths.map(([name, d]) => make("path", { class: name, d })));
  return picture;
}

export const number = (n) => Math.round(n).toLocaleString("en");
export const plural = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

export async function get(url, options) {
  const response = await fetch(url, { signal: AbortSignal.timeout(20_000), ...options });
  const body = await response.json();
  if (!response.ok || body.errors) throw new Error(body.errors?.[0].message ?? body.message);
  return body;
}

export const post = (body) => ({ method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });
export const graphql = async (query, variables) => (await get("graphql", post({ query, variables }))).data;

// fill replaces a box's content with what build gives, or with its error. The latest call wins.
export async function fill(box, build) {
  const turn = (box.turn = Symbol());
  box.ariaBusy = true;
  const content = await build().catch((error) => [el("p.problem", error.message)]);
  if (box.turn !== turn) return;
  box.replaceChildren(...content.filter(Boolean));
  box.ariaBusy = false;
}

// appsOn gives the names of the apps that the daemon runs.
export const appsOn = async () => new Set((await get("status")).apps);
