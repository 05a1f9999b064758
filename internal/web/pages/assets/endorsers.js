// A subject's count, endorsers and badge, beside the most endorsed subjects.
import { profile } from "./accounts.js";
import { asked, go, pager, to, toSubject, toViewer } from "./address.js";
import { $, copy, el } from "./dom.js";
import { fill, problem } from "./fill.js";
import { nameOf, number, plural } from "./format.js";
import { get, graphql, remember } from "./request.js";

const pageSize = 50;
const input = $("endorsers-form").subject;
let firstSubject, shown, asks = 0;

const top = remember(async () => (await get("endorsements/top?limit=4")).subjects);
const endorsers = remember((subject, cursor) => get(`endorsements?${new URLSearchParams({ subject, cursor, limit: pageSize })}`));

const profiles = remember(async (dids) => {
  const variables = dids.map((_, i) => `$d${i}: String!`);
  const fields = dids.map((_, i) => `p${i}: actorProfile(did: $d${i}) ${profile}`);
  const data = await graphql(`query(${variables}) { ${fields} }`, Object.fromEntries(dids.map((did, i) => [`d${i}`, did])));
  return dids.map((did, i) => data[`p${i}`] ?? { did });
});

function badge({ subject, count }) {
  // URLSearchParams escapes all that could end a Markdown link: brackets, spaces, quotes and backslashes.
  const query = new URLSearchParams({ subject });
  const [image, page] = [`endorsements/badge.svg?${query}`, `./?${query}`].map((path) => new URL(path, location));
  const src = `${image}&shown=${count}`; // past the browser's cache, which may hold an older count
  const hide = ({ target }) => target.removeAttribute("src"); // until the next refresh puts it back
  return el("div.badge",
    el("img", { src, alt: "Badge", loading: "lazy", onerror: hide }),
    el("input", { id: "markdown", ariaLabel: "The badge's Markdown", readOnly: true, defaultValue: `[![Endorsements](${image})](${page})` }),
    el("button.link", { id: "copy", title: "Copy the badge's Markdown", ariaLive: "polite", onclick: () => copy($("markdown"), $("copy")) }, "Copy"));
}

async function list(subject, apps, version) {
  const after = asked().getAll("after"); // the cursor of each page so far
  const page = await endorsers(subject, after.at(-1) ?? "", version);
  const named = apps.includes("bsky") && page.endorsers.length > 0;
  const accounts = named ? await profiles(page.endorsers, Math.floor(Date.now() / 60_000)) : page.endorsers.map((did) => ({ did }));
  const alias = (account) => [account.handle, account.did].find((text) => text && text !== nameOf(account));
  const row = (account) => el("li",
    el("a.account", apps.includes("certified") && { href: toViewer(account.did), title: `Draw the closure of ${account.did}` },
      el("bdi", nameOf(account)), alias(account) && el("bdi.quiet", alias(account))));
  return [
    el("p.result", { role: "status" }, el("bdi", page.subject), el("span", { id: "count" }, plural(page.count, "endorser"))),
    badge(page),
    pager(after.length + 1, Math.ceil(page.count / pageSize),
      after.length > 0 && to({ subject, after: after.slice(0, -1) }), page.cursor && to({ subject, after: [...after, page.cursor] })),
    el("ul.list", { ariaLabel: "Endorsers", dataset: { shows: [page.subject, after.length] } }, ...accounts.map(row)),
  ];
}

export async function showEndorsers({ apps, store }) {
  const on = apps.includes("atfund");
  input.closest("section").hidden = !on;
  if (!on) return;
  const chip = ({ subject, count }) => el("a", { href: toSubject(subject), title: subject }, el("bdi", subject), el("span.quiet", number(count)));
  // The chips and the count are read together, so that they agree, and again after each commit.
  const version = [store.head, asks, asked().get("subject"), asked().getAll("after")];
  await fill($("endorsers"), async () => {
    const chips = await top(version);
    firstSubject ??= chips[0]?.subject;
    const subject = asked().get("subject") || firstSubject;
    if (subject !== shown && (shown || !input.value)) input.value = subject ?? "";
    shown = subject;
    const refused = (error) => (error.passing ? Promise.reject(error) : [problem(error)]);
    const found = subject ? await list(subject, apps, version).catch(refused) : [el("p.quiet", "Nothing is endorsed yet.")];
    return [el("div.chips", { id: "top", role: "group", ariaLabel: "Most endorsed" }, ...chips.map(chip)), ...found];
  });
}

input.form.onsubmit = (event) => {
  event.preventDefault();
  asks++;
  go(toSubject(input.value.trim()));
};
