// The picture of a closure, with a column for each degree. Positions are percentages, so nothing needs measuring.
import { toViewer } from "./address.js";
import { el, svg } from "./dom.js";
import { nameOf, number } from "./format.js";

const degrees = [1, 2, 3];
const perDegree = 7;
const width = 27;
const left = (degree) => 32.5 * degree - 24.5;
const at = (degree, accounts) => accounts.filter((account) => account.degree === degree);

// fits reports whether the picture has room for every account.
export const fits = (accounts) => degrees.every((degree) => at(degree, accounts).length <= perDegree);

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

// graph draws some of the found accounts, and those through whom they are reached.
export function graph(viewer, accounts, found) {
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
      nodes.push(el("a.node", { href: toViewer(account.did), title, style: { left: `${x}%`, top: `${y}%`, width: `${width}%` } }, el("bdi", nameOf(account))));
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
    el("div.graph", { style: { height: `${2.6 * rows}rem` } }, svg(edges), el("i.origin"), ...nodes));
}
