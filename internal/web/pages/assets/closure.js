// A viewer's closure: a picture of its best-connected accounts, and a list of them all.
import { firstAwards, profile } from "./accounts.js";
import { asked, go, pager, to, toViewer } from "./address.js";
import { $, el } from "./dom.js";
import { fill } from "./fill.js";
import { nameOf, number, plural } from "./format.js";
import { fits, graph } from "./graph.js";
import { graphql, remember } from "./request.js";

const pageSize = 50;
const mostVia = 64; // the daemon names no more endorsers of one account
const input = $("closure-form").viewer;
let firstViewer, shown, asks = 0;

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

const link = (account) => el("a", { href: toViewer(account.did), title: account.did }, el("bdi", nameOf(account)));

const row = (account) => el("li.reached", link(account), el("span.quiet",
  `degree ${account.degree}, endorsed by `, ...account.endorsers.flatMap((endorser, i) => [i > 0 && ", ", link(endorser)]),
  account.endorsers.length === mostVia && " and perhaps more"));

function list(viewer, found, find) {
  const pages = Math.ceil(found.length / pageSize);
  const page = Math.max(1, Math.min(parseInt(asked().get("page")) || 1, pages));
  const turn = (page) => page >= 1 && page <= pages && to({ viewer, page });
  const rows = found.slice((page - 1) * pageSize, page * pageSize).map(row);
  return [
    el("p.quiet", { id: "found", role: "status" }, find ? `${plural(found.length, "account")} found.` : `All ${number(found.length)}, nearest first:`),
    pager(page, pages, turn(page - 1), turn(page + 1)),
    el("ul.list", { ariaLabel: "Accounts in the closure", dataset: { shows: [viewer, find, page] } }, ...rows),
  ];
}

async function closure(name, version) {
  const { viewer, accounts, truncated } = await load(name, version);
  const find = (asked().get("find") ?? "").trim().toLowerCase();
  const found = accounts.filter((a) => [a.did, a.handle, a.displayName].some((text) => text?.toLowerCase().includes(find)));
  const listed = find !== "" || !fits(accounts);
  return [
    el("p.quiet", { role: "status" }, el("bdi.viewer", nameOf(viewer)),
      ` reaches ${truncated ? "over " : ""}${plural(accounts.length, "account")} within three endorsement awards.`,
      truncated && " Only the nearest are listed: choose one to see further."),
    el("div", accounts.length > 0 && graph(viewer, accounts, found)),
    el("input", { id: "find", type: "search", hidden: !listed, ariaLabel: "Find an account in the closure", placeholder: "Find by name, handle or DID" }),
    ...(listed ? list(name, found, find) : []),
  ];
}

export async function showClosure({ apps, records, started }) {
  const on = apps.includes("certified");
  input.closest("section").hidden = !on;
  if (!on) return;
  // A closure is dear, so it is read again only when a badge's record comes or goes, and once a minute.
  const badges = Object.entries(records).filter(([nsid]) => nsid.startsWith("app.certified.badge."));
  const version = [started, asks, badges, Math.floor(Date.now() / 60_000)];
  await fill($("closure"), async () => {
    if (!asked().get("viewer")) firstViewer ??= await firstIssuer(version);
    const viewer = asked().get("viewer") || firstViewer;
    if (viewer !== shown && (shown || !input.value)) input.value = viewer ?? "";
    shown = viewer;
    return viewer ? closure(viewer, version) : [el("p.quiet", "No endorsement award is indexed yet.")];
  });
  if ($("find")) $("find").value = asked().get("find") ?? "";
}

input.form.onsubmit = (event) => {
  event.preventDefault();
  asks++;
  go(toViewer(input.value.trim()));
};
$("closure").oninput = ({ target }) => go(to({ viewer: shown, find: target.value, page: "" }), { replace: asked().has("find") });
