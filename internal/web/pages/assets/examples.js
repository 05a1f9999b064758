// The explorer's examples. Their variables suit examples/stream.jsonl.
export default {
  "Latest endorsements": {
    app: "atfund",
    query: `query ($first: Int) {
  fundAtGraphEndorse(first: $first) {
    totalCount
    edges {
      node {
        did
        endorsedSubject
        createdAt
      }
    }
    pageInfo { hasNextPage endCursor }
  }
}`,
    variables: { first: 5 },
  },
  "Search activities": {
    app: "certified",
    query: `query ($words: String) {
  orgHypercertsClaimActivity(
    search: $words
    excludeLabels: ["draft"]
  ) {
    totalCount
    edges {
      node { uri title shortDescription }
    }
  }
}`,
    variables: { words: "restoration" },
  },
  "A viewer's closure": {
    app: "certified",
    query: `query ($viewer: String!) {
  endorsementClosure(
    viewer: $viewer
    degree: 3
  ) {
    truncated
    accounts {
      degree
      via
      issuer { did displayName }
    }
  }
}`,
    variables: { viewer: "did:web:river-trust.example" },
  },
  "A feed of some authors": {
    app: "certified",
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
    variables: { authors: ["did:web:river-trust.example", "did:web:tide-lab.example"] },
  },
  "Who saved a URL": {
    app: "semble",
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
    variables: { url: "https://fern.example/guide" },
  },
  "What can be asked": {
    query: `{
  __schema {
    queryType {
      fields { name }
    }
  }
}`,
    variables: {},
  },
};
