// A subject's endorsers and a viewer's closure. Both are answered from memory.
import { $, appsOn, el, fill, get, graphql, number, plural, svg } from "./common.js";

const pageSize = 6;
const perDegree = 7;
// Without an answer every panel is shown, and gives its own error.
const running = appsOn().catch(() => new Set(["atfund", "bsky", "certified"]));
const profile = "{ did handle displayName }";
const nameOf = (account) => account.displayName || account.handle || account.did;
const inputs = { subject: $("endorsers-form").subject, viewer: $("closure-form").viewer };

// choose shows a subject or a viewer, and keeps it in the address so that it can be shared.
function choose(field, value) {
  const url = new URL(location);
  url.searchParams.set(field, value);
  history.replaceState(null, "", url);
  show(field, value);
}

function show(field, value) {
  inputs[field].value = value;
  return field === "subject" ? fill($("endorsers"), () => endorsers(value)) : fill($("closure"), () => closure(value));
}

async function profiles(dids) {
  if (dids.length === 0 || !(await running).has("bsky")) return dids.map((did) => ({ did }));
  const variables = dids.map((_, i) => `$d${i}: String!`);
  const fields = dids.map((_, i) => `p${i}: actorProfile(did: $d${i}) ${profile}`);
  const data = await graphql(`query(${variables}) { ${fields} }`, Object.fromEntries(dids.map((did, i) => [`d${i}`, did])));
  return dids.map((did, i) => data[`p${i}`] ?? { did });
}

async function endorsers(subject, cursor = "") {
  const page = await get(`endorsements?${new URLSearchParams({ subject, cursor, limit: pageSize })}`);
  const disabled = !(await running).has("certified");
  const rows = (await profiles(page.endorsers)).map((account) =>
    el("button.account", { title: "Draw this account's closure", disabled, onclick: () => choose("viewer", account.did) },
      el("bdi", nameOf(account)), nameOf(account) !== account.did && el("bdi.quiet", account.handle ?? account.did)));
  const turn = (label, to) => el("button.link", { onclick: () => fill($("endorsers"), () => endorsers(subject, to)) }, label);
  const badge = `endorsements/badge.svg?${new URLSearchParams({ subject })}`;
  return [
    el("p.result", el("bdi", page.subject), el("a", { href: badge }, el("img", { src: badge, alt: plural(page.count, "endorser") }))),
    ...rows,
    el("p.pages", cursor && turn("First page", ""), page.cursor && turn("Next page", page.cursor)),
  ];
}

async function closure(viewer) {
  const found = viewer.startsWith("did:")
    ? (await profiles([viewer]))[0]
    : (await graphql(`query($handle: String!) { account: actorProfileByHandle(handle: $handle) ${profile} }`, { handle: viewer.replace(/^@/, "") })).account;
  if (!found) throw new Error(`No indexed account has the handle ${viewer}.`);
  const { accounts, truncated } = (await graphql(
    `query($did: String!) { closure: endorsementClosure(viewer: $did, degree: 3) { truncated accounts { degree via issuer ${profile} } } }`,
    { did: found.did })).closure;
  const reach = ` reaches ${truncated ? "over " : ""}${plural(accounts.length, "account")} within three endorsement awards.`;
  return [el("p.quiet", el("bdi.viewer", nameOf(found)), reach), ...(accounts.length ? draw(found, accounts) : [])];
}

// draw gives each degree a column. Positions are percentages, so nothing needs measuring.
function draw(viewer, accounts) {
  const width = 27, left = (degree) => 32.5 * degree - 24.5;
  const edges = [], nodes = [], headings = [];
  let before = new Map([[viewer.did, { x: 1, y: 50 }]]), rows = 2;
  for (const degree of [1, 2, 3]) {
    const all = accounts.filter((account) => account.degree === degree);
    const height = ({ from }) => from.reduce((sum, { y }) => sum + y / from.length, 0);
    // Those with the most endorsers on show come first, and then each sits near its own.
    const column = all
      .map(({ issuer, via }) => ({ issuer, from: (degree === 1 ? [viewer.did] : via).map((did) => before.get(did)).filter(Boolean) }))
      .sort((a, b) => b.from.length - a.from.length).slice(0, perDegree).sort((a, b) => height(a) - height(b));
    before = new Map();
    column.forEach(({ issuer, from }, i) => {
      const x = left(degree), y = (100 * (i + 0.5)) / column.length;
      before.set(issuer.did, { x: x + width, y });
      edges.push(...from.map((p) => ["edge", `M${p.x} ${p.y}C${(p.x + x) / 2} ${p.y} ${(p.x + x) / 2} ${y} ${x} ${y}`]));
      nodes.push(el("button.node", {
        title: `${nameOf(issuer)}\n${issuer.did}`, style: { left: `${x}%`, top: `${y}%`, width: `${width}%` }, onclick: () => choose("viewer", issuer.did),
      }, el("bdi", nameOf(issuer))));
    });
    rows = Math.max(rows, column.length);
    const count = column.length < all.length ? `${column.length} of ${number(all.length)}` : all.length;
    headings.push(el("span", { style: { width: `${width}%` } }, `${count} at degree ${degree}`));
  }
  return [el("p.degrees", ...headings), el("div.graph", { style: { height: `${2.6 * rows}rem` } }, svg(edges), el("i.origin"), ...nodes)];
}

for (const [field, input] of Object.entries(inputs)) {
  input.form.onsubmit = (event) => {
    event.preventDefault();
    choose(field, input.value.trim());
  };
}

// With nothing asked for, show the most endorsed subject and the first account to give an award.
const asked = new URLSearchParams(location.search);
const apps = await running;

async function mostEndorsed() {
  const { subjects } = await get("endorsements/top?limit=4");
  if (!inputs.subject.value && subjects[0]) show("subject", subjects[0].subject);
  return subjects.map(({ subject, count }) => el("button", { onclick: () => choose("subject", subject) }, el("bdi", subject), el("span.quiet", number(count))));
}

async function firstClosure() {
  const { awards } = await graphql(
    `{ awards: appCertifiedBadgeAward(first: 1, sortDirection: ASC, where: {badgeType: {eq: "endorsement"}}) { edges { node { did } } } }`);
  if (!inputs.viewer.value && awards.edges[0]) show("viewer", awards.edges[0].node.did);
  return [];
}

for (const [field, app, box, begin] of [["subject", "atfund", "top", mostEndorsed], ["viewer", "certified", "closure", firstClosure]]) {
  inputs[field].closest("section").hidden = !apps.has(app);
  if (!apps.has(app)) continue;
  fill($(box), begin);
  if (asked.get(field)) show(field, asked.get(field));
}
