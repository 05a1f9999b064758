// What the status page's two look-ups share. All that they show is in the address, so Back, a reload and a
// shared link restore it.
//
// An answer may come long after its question, so all that the reader would notice is done at the question: the
// field is set, the last result is taken away, and the focus moves. The answer only fills in its panel.
import { el, patch } from "./dom.js";
import { sentence } from "./format.js";
import { fill } from "./request.js";

const lookups = new Map(); // by the name of the parameter, which is also that of the field
let status; // the daemon's last report
let revealing; // the look-up that is kept in view while panels grow above it

export const asked = () => new URLSearchParams(location.search);

// to is the present address with some parameters changed, and moved to its end.
// A list repeats its name, and an empty value drops it.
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
  showLookups();
}

// pager has the links of a list that has more than one page. It goes before the list, for the keyboard, and shows below it.
// At either end a link leads to the same page, since one that led nowhere would drop the focus.
export function pager(page, pages, previous, next) {
  const link = (rel, href, text) => el("a", { rel, href: href || to({}), ariaDisabled: !href, tabIndex: href ? 0 : -1 }, text);
  return (previous || next) && el("p.pages",
    link("prev", previous, "Previous"),
    el("span.quiet", `Page ${page} of ${Math.max(page, pages)}`),
    link("next", next, "Next"));
}

// latest is the look-up that the reader asked for last, which is the last in the address.
const latest = () => [...asked()].filter(([, value]) => value).map(([name]) => lookups.get(name)).findLast((lookup) => lookup?.on);

// present puts the latest result in the tab's title, and in view.
function present() {
  const lookup = latest();
  document.title = sentence(lookup && (lookup.panel.querySelector("[data-title]")?.dataset.title ?? lookup.value), "endorsed");
  const top = revealing?.section.getBoundingClientRect().top;
  if (top < 0 || top > innerHeight / 2) revealing.section.scrollIntoView();
  if (status && [...lookups.values()].every(({ panel }) => panel.ariaBusy !== "true")) revealing = undefined;
}

// A Lookup is a form and the panel below it. Its view has:
//
//   app                    which must be on
//   to(value)              the address that asks for a value
//   version(question)      what changes when the daemon has to be asked again
//   suggest(question)      the value to show until the reader asks for one
//   navigated(parameters)  optional: sets any field in the panel from a new address
//   pending(value)         the panel's content until the answer comes
//   draw(value, question)  its content with the answer
//
// A question has the status, the address's parameters, the number of times that the form was sent, and the version.
export class Lookup {
  value; // that which the panel is about
  #view;
  #field;
  #suggestion;
  #asks = 0;

  constructor(name, panel, view) {
    Object.assign(this, { name, panel, section: panel.closest("section") });
    this.#view = view;
    this.#field = this.section.querySelector("input");
    this.#field.form.onsubmit = (event) => {
      event.preventDefault();
      this.#asks++;
      revealing = this;
      go(view.to(this.#field.value.trim()));
    };
    lookups.set(name, this);
  }

  get on() {
    return !status || status.apps.includes(this.#view.app);
  }

  // reveal is for a link. The keyboard goes on from the result, and not from where the link was.
  reveal() {
    revealing = this;
    this.panel.focus({ preventScroll: true, focusVisible: false });
    present();
  }

  // A field shows its defaultValue only until it is edited, so nothing but a reset takes the reader's text away.
  reset() {
    this.#field.form.reset();
  }

  async show({ navigated }) {
    this.section.hidden = !this.on;
    const parameters = asked();
    const value = parameters.get(this.name) || this.#suggestion;
    if (value !== this.value) {
      this.value = value;
      this.#field.defaultValue = value ?? "";
      if (navigated) this.reset();
      patch(this.panel, this.#view.pending(value));
    }
    if (navigated) this.#view.navigated?.(parameters);
    if (!status || !this.on) return;
    const question = { status, parameters, asks: this.#asks };
    question.version = this.#view.version(question);
    await fill(this.panel, async () => this.#view.draw(value ?? (await this.#suggest(question)), question));
    present();
  }

  async #suggest(question) {
    const suggestion = await this.#view.suggest(question);
    this.#suggestion ??= suggestion;
    if (!asked().get(this.name)) {
      this.value = this.#suggestion;
      if (document.activeElement !== this.#field) this.#field.defaultValue = this.value ?? "";
    }
    return this.#suggestion;
  }
}

// showLookups draws both panels, for a new report or else for a new address.
export function showLookups(report) {
  status = report ?? status;
  const drawn = Promise.all([...lookups.values()].map((lookup) => lookup.show({ navigated: !report })));
  present();
  return drawn;
}

// openLookups shows what the address asks for, before the daemon has answered.
export function openLookups() {
  for (const lookup of lookups.values()) lookup.show({ navigated: false });
  if (document.activeElement === document.body) latest()?.reveal();
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='?']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  if (link.ariaDisabled === "true") return;
  go(link.getAttribute("href"));
  if (link.closest(".pages")) return;
  latest().reset();
  latest().reveal();
});
addEventListener("popstate", () => showLookups());
for (const type of ["pointerdown", "keydown", "wheel"]) addEventListener(type, () => (revealing = undefined), { passive: true });
