// The explorer's examples. They are made from this daemon's schema and records, and offered only if they have results.
import { firstAwards, get, post, send } from "./request.js";

const mostSampled = 40; // collections
const mostGuesses = 6; // of each recipe; a query can afford nine closures
const mostFields = 6;

const anySchema = {
  group: "Examples",
  name: "What can be asked",
  query: "{\n  __schema {\n    queryType {\n      fields { name description }\n    }\n  }\n}",
};

// A recipe is an example that needs a value. It names its root field, guesses some values from a sample of the
// daemon's records, and has a trial: the arguments and the list that show whether a guess has results.

const page = "edges { cursor }";
const startingWith = (prefix, strings) => strings.filter((text) => text.startsWith(prefix));

const recipes = [
  {
    name: "Search every collection",
    root: "search",
    guesses: ({ strings }) => strings.filter((text) => text.includes(" ")).flatMap((text) => text.match(/\p{L}{4,30}/u) ?? []),
    trial: (words) => [`query: ${words}, first: 1`, page],
    variable: "words",
    query: `query ($words: String!) {
  search(query: $words, first: 5) {
    edges {
      node { uri value }
    }
  }
}`,
  },
  {
    name: "What points at a record",
    root: "_backlinks",
    guesses: ({ strings }) => ["at://", "did:", "http"].flatMap((prefix) => startingWith(prefix, strings)),
    trial: (target) => [`target: ${target}, first: 1`, page],
    variable: "target",
    query: `query ($target: String!) {
  _backlinks(target: $target, first: 5) {
    totalCount
    authorCount
    edges {
      node { uri _author { displayName } }
    }
  }
}`,
  },
  {
    name: "A viewer's closure",
    root: "endorsementClosure",
    guesses: ({ issuers }) => issuers,
    trial: (viewer) => [`viewer: ${viewer}, degree: 1`, "accounts { degree }"],
    variable: "viewer",
    query: `query ($viewer: String!) {
  endorsementClosure(
    viewer: $viewer
    degree: 2
  ) {
    truncated
    accounts {
      degree
      via
      issuer { did displayName }
    }
  }
}`,
  },
  {
    name: "A feed of some authors",
    root: "followerEvents",
    guesses: ({ issuers, records }) => [[...new Set([...issuers, ...records("org.hyper").map(({ did }) => did)])].slice(0, 10)],
    trial: (authors) => [`authors: ${authors}, first: 1`, page],
    variable: "authors",
    query: `query ($authors: [String!]!) {
  followerEvents(authors: $authors) {
    edges {
      node {
        kind
        uri
        createdAt
        actor { displayName }
      }
    }
  }
}`,
  },
  {
    name: "Who saved a URL",
    root: "cardsForUrl",
    guesses: ({ records }) => records(".card/").map(({ value }) => value?.content?.url ?? value?.url).filter((url) => typeof url === "string"),
    trial: (url) => [`url: ${url}, first: 1`, page],
    variable: "url",
    query: `query ($url: String!) {
  cardsForUrl(url: $url) {
    edges {
      node {
        did
        collections {
          edges { node { name } }
        }
      }
    }
  }
}`,
  },
];

// tryAll gives what it can of some fields, as one that fails should only cost its own example.
const tryAll = async (fields) => (fields.length && (await send("graphql", post({ query: `{ ${fields.join("\n")} }` }))).body.data) || {};

const nodes = (connection) => connection?.edges.map(({ node }) => node) ?? [];
const stringsIn = (value) => (typeof value === "string" ? [value] : Object.values(value ?? {}).flatMap(stringsIn));

// latest selects a collection's own scalars, which need no selection of their own.
function latest(nsid, schema) {
  const letters = (name) => name.toLowerCase().replace(/[^a-z0-9]/g, "").replace(/(record)+$/, ""); // a clash adds "Record"
  const named = (ref) => (ref.name ? schema.get(ref.name) : named(ref.ofType));
  const below = (field, name) => named(field.type).fields?.find((f) => f.name === name);
  const root = schema.get("Query").fields.find((f) => below(f, "edges") && letters(f.name) === letters(nsid));
  if (!root) return [];
  const common = new Set(schema.get("Record").fields.map(({ name }) => name));
  const isScalar = (f) => named(f.type).kind === "SCALAR" && named(f.type).name !== "JSON";
  const own = named(below(below(root, "edges"), "node").type).fields.filter((f) => !common.has(f.name) && isScalar(f));
  const selection = ["uri", ...own.slice(0, mostFields).map(({ name }) => name)].join("\n        ");
  const query = `{
  ${root.name}(first: 5) {
    totalCount
    edges {
      node {
        ${selection}
      }
    }
    pageInfo { hasNextPage endCursor }
  }
}`;
  return [{ group: "Latest records", name: nsid, query }];
}

async function fromRecipes(usable, sample) {
  const guesses = usable.flatMap((recipe) =>
    [...new Set(recipe.guesses(sample))].filter(({ length }) => length < 500).slice(0, mostGuesses).map((value) => ({ recipe, value })));
  const answers = await tryAll(guesses.map(({ recipe, value }, i) => {
    const [args, list] = recipe.trial(JSON.stringify(value));
    return `g${i}: ${recipe.root}(${args}) { ${list} }`;
  }));
  const proven = guesses.filter((_, i) => Object.values(answers[`g${i}`] ?? {})[0]?.length);
  return usable.flatMap((recipe) => proven.find((guess) => guess.recipe === recipe) ?? []).map(({ recipe: { name, query, variable }, value }) =>
    ({ group: "Examples", name, query, variables: JSON.stringify({ [variable]: value }, null, 2) }));
}

export async function buildExamples(schema) {
  const has = (root) => schema.get("Query").fields.some(({ name }) => name === root);
  const { records: counts } = await get("status");
  const filled = Object.keys(counts).filter((nsid) => counts[nsid] > 0).sort((a, b) => counts[b] - counts[a]);
  // The oldest records change least, and so the examples stay the same from one visit to the next.
  const sampled = await tryAll([
    ...filled.slice(0, mostSampled).map((nsid, i) => `c${i}: records(collection: "${nsid}", last: 3) { edges { node { uri did value } } }`),
    ...(has("endorsementClosure") ? [firstAwards(mostGuesses)] : []),
  ]);
  const records = filled.flatMap((_, i) => nodes(sampled[`c${i}`]));
  const sample = {
    records: (part) => records.filter(({ uri }) => uri.includes(part)),
    strings: records.flatMap(({ value }) => stringsIn(value)),
    issuers: nodes(sampled.awards).map(({ did }) => did),
  };
  // An app may hide all of a collection's records, although they are counted.
  const served = filled.filter((_, i) => sampled[`c${i}`]?.edges.length !== 0);
  return [...served.flatMap((nsid) => latest(nsid, schema)), ...(await fromRecipes(recipes.filter(({ root }) => has(root)), sample)), anySchema];
}
