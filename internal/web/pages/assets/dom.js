// Making and updating elements. Strings reach a page only through el and svg, which make them text nodes.

export const $ = (id) => document.getElementById(id);

// el("p.quiet", {title}, "text", child) makes an element. The properties are optional.
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  if (children[0]?.constructor === Object) {
    const { style, dataset, ...properties } = children.shift();
    Object.assign(element, properties);
    Object.assign(element.style, style);
    Object.assign(element.dataset, dataset);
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

// patch gives a box new content but keeps the elements that it can, so focus, selection and scrolling outlast a refresh.
// An element whose dataset.shows changes is about something else, and scrolls back to its start.
export function patch(box, content) {
  const wanted = content.filter(Boolean);
  wanted.forEach((next, i) => {
    const current = box.childNodes[i];
    if (!current) box.append(next);
    else if (current instanceof Element && current.nodeName === next.nodeName) amend(current, next);
    else if (!current.isEqualNode(next)) current.replaceWith(next);
  });
  while (box.childNodes.length > wanted.length) box.lastChild.remove();
}

function amend(current, next) {
  if (current.dataset.shows !== next.dataset.shows) current.scrollTo(0, 0);
  for (const name of current.getAttributeNames()) if (!next.hasAttribute(name)) current.removeAttribute(name);
  for (const { name, value } of next.attributes) {
    if (current.getAttribute(name) === value) continue;
    if (name === "style") current.style.cssText = value; // the policy forbids setting it as an attribute
    else current.setAttribute(name, value);
  }
  current.onclick = next.onclick;
  patch(current, [...next.childNodes]);
}

// copy needs a secure page. On any other, or if the browser refuses, the field is left selected for the reader to copy.
export async function copy(field, button) {
  const label = (button.dataset.label ??= button.textContent);
  try {
    await navigator.clipboard.writeText(field.value);
    button.textContent = "Copied";
  } catch {
    field.hidden = false;
    field.select();
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = label), 2000);
}
