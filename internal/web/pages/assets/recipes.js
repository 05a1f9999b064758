// The examples that need a value. Each names its root field, guesses some values from a sample of the
// daemon's records, and has a trial: the arguments and the list that show whether a guess has results.

const page = "edges { cursor }";
const startingWith = (prefix, strings) => strings.filter((text) => text.startsWith(prefix));

export default [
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
