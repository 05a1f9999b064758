// The look-up of a viewer's closure: a picture of its best-connected accounts, and a list of them all.
import { $, el, svg } from "./dom.js";
import { nameOf, number, plural } from "./format.js";
import { asked, go, Lookup, pager, to, toViewer } from "./lookup.js";
import { firstAwards, graphql, profile, remember } from "./request.js";

const pageSize = 50;
const mostVia = 64; // the daemon names no more endorsers of one account

const firstIssuer = remember(async () => (await graphql(`{ ${firstAwards(1)} }`)).awards.edges[0]?.node.did);

async function didOf(viewer) {
  if (viewer.startsWith("did:")) return viewer;
  const { account } = await graphql(`query($handle: String!) { account: actorProfileByHandle(handle: $handle) { did } }`, { handle: viewer.replace(/^@/, "") });
  if (!account) throw new Error(`No indexed account has the handle ${viewer}.`);
  return account.did;
}

// load gives each account its degree, and its endorsers in the degree before.
const load = remember(async (name) => {
  const did = await didOf(name);
  const { own, closure } = await graphql(`query($did: String!) {
    own: actorProfile(did: $did) ${profile}
    closure: endorsementClosure(viewer: $did, degree: 3) { truncated accounts { degree via issuer ${profile} } }
  }`, { did });
  const viewer = own ?? { did };
  const accounts = new Map(closure.accounts.map(({ issuer, degree }) => [issuer.did, { ...issuer, degree }]));
  for (const { issuer, degree, via } of closure.accounts) {
    accounts.get(issuer.did).endorsers = degree === 1 ? [viewer] : via.map((did) => accounts.get(did) ?? { did });
  }
  return { viewer, accounts: [...accounts.values()], truncated: closure.truncated };
});

// The picture has a column for each degree. Positions are percentages, so nothing needs measuring.
const degrees = [1, 2, 3];
const perDegree = 7;
const width = 27;
const left = (degree) => 32.5 * degree - 24.5;
const at = (degree, accounts) => accounts.filter((account) => account.degree === degree);

// choose fills the columns from the outside in, so that every account on show has a path from the viewer.
function choose(found) {
  const columns = [];
  let beyond = [];
  for (const degree of degrees.toReversed()) {
    const needed = beyond.map((account) => account.endorsers[0]);
    const best = at(degree, found).sort((a, b) => b.endorsers.length - a.endorsers.length);
    const others = beyond.flatMap((account) => account.endorsers);
    beyond = [...new Set([...needed, ...best, ...others])].slice(0, perDegree);
    columns.unshift(beyond);
  }
  return columns;
}

// graph draws some of the found accounts, and those through whom they are reached. Its names may be cut, so the
// keyboard and screen readers pass it by for the list.
function graph(viewer, accounts, found) {
  const columns = choose(found), edges = [], nodes = [];
  let before = new Map([[viewer, { x: 1, y: 50 }]]);
  for (const degree of degrees) {
    const column = columns[degree - 1].map((account) => ({ account, from: account.endorsers.map((e) => before.get(e)).filter(Boolean) }));
    const height = ({ from }) => from.reduce((sum, { y }) => sum + y / from.length, 0);
    before = new Map();
    column.sort((a, b) => height(a) - height(b)).forEach(({ account, from }, i) => {
      const x = left(degree), y = (100 * (i + 0.5)) / column.length;
      const title = `${nameOf(account)}\n${account.did}\nEndorsed by ${account.endorsers.map(nameOf).join(", ")}`;
      before.set(account, { x: x + width, y });
      edges.push(...from.map((p) => ["edge", `M${p.x} ${p.y}C${(p.x + x) / 2} ${p.y} ${(p.x + x) / 2} ${y} ${x} ${y}`]));
      const style = { left: `${x}%`, top: `${y}%`, width: `${width}%` };
      nodes.push(el("a.node", { href: toViewer(account.did), title, style, tabIndex: -1 }, el("bdi", nameOf(account))));
    });
  }
  const heading = (degree) => {
    const [drawn, all] = [columns[degree - 1].length, at(degree, accounts).length];
    return el("span", { style: { width: `${width}%` } }, `${drawn < all ? `${drawn} of ` : ""}${number(all)} at degree ${degree}`);
  };
  // The height does not depend on what is found, or the search box below would move at each key.
  const rows = Math.min(perDegree, Math.max(2, ...degrees.map((degree) => at(degree, accounts).length)));
  return el("div",
    el("p.degrees", ...degrees.map(heading)),
    el("div.graph", { ariaHidden: true, style: { height: `${2.6 * rows}rem` } }, svg(edges), el("i.origin"), ...nodes));
}

const link = (account) => el("a", { href: toViewer(account.did), title: account.did }, el("bdi", nameOf(account)));

const row = (account) => el("li.reached", link(account), el("span.quiet",
  `degree ${account.degree}, endorsed by `, ...account.endorsers.flatMap((endorser, i) => [i > 0 && ", ", link(endorser)]),
  account.endorsers.length === mostVia && " and perhaps more"));

function list(viewer, found, find, wantedPage) {
  const pages = Math.ceil(found.length / pageSize);
  const page = Math.max(1, Math.min(parseInt(wantedPage) || 1, pages));
  const turn = (page) => page >= 1 && page <= pages && to({ viewer, page });
  const rows = found.slice((page - 1) * pageSize, page * pageSize).map(row);
  return [
    el("p.quiet", { id: "found", role: "status" }, find ? `${plural(found.length, "account")} found.` : "Nearest first:"),
    pager(page, pages, turn(page - 1), turn(page + 1)),
    el("ul.list", { ariaLabel: "Accounts in the closure", dataset: { shows: [viewer, find, page] } }, ...rows),
  ];
}

async function closure(name, { parameters, version }) {
  const { viewer, accounts, truncated } = await load(name, version);
  const typed = parameters.get("find") ?? "";
  const find = typed.trim().toLowerCase();
  const found = accounts.filter((a) => [a.did, a.handle, a.displayName].some((text) => text?.toLowerCase().includes(find)));
  const reach = ` reaches ${truncated ? "over " : ""}${plural(accounts.length, "account")}`;
  const searchable = typed !== "" || degrees.some((degree) => at(degree, accounts).length > perDegree);
  return [
    el("p.quiet", { role: "status", dataset: { title: nameOf(viewer) + reach } }, el("bdi.viewer", nameOf(viewer)),
      `${reach} within three endorsement awards.`, truncated && " Only the nearest are listed: choose one to see further."),
    el("div", accounts.length > 0 && graph(viewer, accounts, found)),
    el("input", {
      id: "find", type: "search", hidden: !searchable, defaultValue: typed,
      ariaLabel: "Find an account in the closure", placeholder: "Find by name, handle or DID",
    }),
    ...(accounts.length > 0 ? list(name, found, find, parameters.get("page")) : []),
  ];
}

const lookup = new Lookup("viewer", $("closure"), {
  app: "certified",
  to: toViewer,
  // A closure is costly, so it is read again only when a badge's record comes or goes, and once a minute.
  version({ status: { records, started }, asks }) {
    const badges = Object.entries(records).filter(([nsid]) => nsid.startsWith("app.certified.badge."));
    return [started, asks, badges, Math.floor(Date.now() / 60_000)];
  },
  suggest: ({ version }) => firstIssuer(version),
  navigated(parameters) {
    if ($("find")) $("find").value = parameters.get("find") ?? "";
  },
  pending: (viewer) => (viewer ? [el("p.quiet", { role: "status" }, "Looking up ", el("bdi.viewer", viewer), "…")] : []),
  draw: (viewer, question) => (viewer ? closure(viewer, question) : [el("p.quiet", "No endorsement award is indexed yet.")]),
});

$("closure").oninput = ({ target }) => go(to({ viewer: lookup.value, find: target.value, page: "" }), { replace: asked().has("find") });
