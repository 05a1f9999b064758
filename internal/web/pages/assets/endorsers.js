// The look-up of a subject: its count, endorsers and badge, below the most endorsed subjects.
import { $, copy, el } from "./dom.js";
import { nameOf, number, plural } from "./format.js";
import { Lookup, pager, to, toSubject, toViewer } from "./lookup.js";
import { get, graphql, problem, profile, remember } from "./request.js";

const pageSize = 50;
let mostEndorsed = []; // as last read

const top = remember(async () => (await get("endorsements/top?limit=4")).subjects);
const endorsers = remember((subject, cursor) => get(`endorsements?${new URLSearchParams({ subject, cursor, limit: pageSize })}`));

const profiles = remember(async (dids) => {
  const variables = dids.map((_, i) => `$d${i}: String!`);
  const fields = dids.map((_, i) => `p${i}: actorProfile(did: $d${i}) ${profile}`);
  const data = await graphql(`query(${variables}) { ${fields} }`, Object.fromEntries(dids.map((did, i) => [`d${i}`, did])));
  return dids.map((did, i) => data[`p${i}`] ?? { did });
});

const chip = ({ subject, count }) => el("a", { href: toSubject(subject), title: subject }, el("bdi", subject), el("span.quiet", number(count)));
const chips = () => el("div.chips", { id: "top", role: "group", ariaLabel: "Most endorsed" }, ...mostEndorsed.map(chip));

// summary has the count and the badge. The Markdown needs no answer, so it can be copied while the count is undefined.
function summary(subject, count) {
  const known = count !== undefined;
  const counted = known ? plural(count, "endorser") : "Looking up…";
  // URLSearchParams escapes all that could end a Markdown link: brackets, spaces, quotes and backslashes.
  const query = new URLSearchParams({ subject });
  const [image, page] = [`endorsements/badge.svg?${query}`, `./?${query}`].map((path) => new URL(path, location));
  const src = `${image}&shown=${count}`; // past the browser's cache, which may have an older count
  const hide = ({ target }) => target.removeAttribute("src"); // until the next refresh puts it back
  return [
    el("p.result", { role: "status", dataset: { title: known ? `${subject}: ${counted}` : subject } },
      el("bdi", subject), el("span", { id: "count" }, counted)),
    el("div.badge",
      el("img", { alt: "Badge", loading: "lazy", onerror: hide, ...(known && { src }) }),
      el("input", { id: "markdown", ariaLabel: "The badge's Markdown", readOnly: true, defaultValue: `[![Endorsements](${image})](${page})` }),
      el("button.link", { id: "copy", title: "Copy the badge's Markdown", ariaLive: "polite", onclick: () => copy($("markdown"), $("copy")) }, "Copy")),
  ];
}

async function list(subject, { status: { apps }, parameters, version }) {
  const after = parameters.getAll("after"); // the cursor of each page so far
  const page = await endorsers(subject, after.at(-1) ?? "", version);
  const named = apps.includes("bsky") && page.endorsers.length > 0;
  const accounts = named ? await profiles(page.endorsers, Math.floor(Date.now() / 60_000)) : page.endorsers.map((did) => ({ did }));
  const alias = (account) => [account.handle, account.did].find((text) => text && text !== nameOf(account));
  const row = (account) => el("li",
    el("a.account", apps.includes("certified") && { href: toViewer(account.did), title: `Draw the closure of ${account.did}` },
      el("bdi", nameOf(account)), alias(account) && el("bdi.quiet", alias(account))));
  return [
    ...summary(page.subject, page.count),
    pager(after.length + 1, Math.ceil(page.count / pageSize),
      after.length > 0 && to({ subject, after: after.slice(0, -1) }), page.cursor && to({ subject, after: [...after, page.cursor] })),
    el("ul.list", { ariaLabel: "Endorsers", dataset: { shows: [page.subject, after.length] } }, ...accounts.map(row)),
  ];
}

new Lookup("subject", $("endorsers"), {
  app: "atfund",
  to: toSubject,
  // The chips and the count are read together, so that they agree, and again after each commit.
  version: ({ status, parameters, asks }) => [status.store.head, asks, parameters.get("subject"), parameters.getAll("after")],
  suggest: async ({ version }) => (await top(version))[0]?.subject,
  pending: (subject) => (subject ? [chips(), ...summary(subject)] : []),
  async draw(subject, question) {
    mostEndorsed = await top(question.version);
    const refused = (error) => (error.temporary ? Promise.reject(error) : [problem(error)]);
    const found = subject ? await list(subject, question).catch(refused) : [el("p.quiet", "Nothing is endorsed yet.")];
    return [chips(), ...found];
  },
});
