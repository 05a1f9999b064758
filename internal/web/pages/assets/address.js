// All that the status page looks up is in its address, so Back, a reload and a shared link restore it.
import { $, el } from "./dom.js";

export const asked = () => new URLSearchParams(location.search);

// to is the present address with some parameters changed. A list repeats its name, and an empty value drops it.
export function to(changes) {
  const parameters = asked();
  for (const [name, values] of Object.entries(changes)) {
    parameters.delete(name);
    for (const value of [values].flat().filter(Boolean)) parameters.append(name, value);
  }
  return `?${parameters}`;
}

export const toSubject = (subject) => to({ subject, after: "" });
export const toViewer = (viewer) => to({ viewer, find: "", page: "" });

export function go(address, { replace = false } = {}) {
  history[replace || address === location.search ? "replaceState" : "pushState"](null, "", address);
  dispatchEvent(new Event("popstate"));
}

// pager has the links of a list that has more than one page. It goes before the list, for the keyboard, and shows below it.
export const pager = (page, pages, previous, next) => (previous || next) && el("p.pages",
  el("a", previous && { href: previous, rel: "prev" }, "Previous"),
  el("span.quiet", `Page ${page} of ${Math.max(page, pages)}`),
  el("a", next && { href: next, rel: "next" }, "Next"));

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='?']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  go(link.getAttribute("href"));
  if (link.matches(".account")) $("closure-form").scrollIntoView({ block: "nearest" });
});
