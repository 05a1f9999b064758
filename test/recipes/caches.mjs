// Asks two queries of the same records through each client. Its cache alone must then give both as the daemon does.
import assert from "node:assert/strict";
import { ApolloClient, HttpLink, gql } from "@apollo/client";
import { Client, fetchExchange } from "@urql/core";
import { apolloCache, urqlCache } from "./example.mjs";

const [url] = process.argv.slice(2);
console.warn = console.error = (...words) => assert.fail(`a client warns: ${words.join(" ")}`);

const queries = [
  `{ comExampleTrailPost { totalCount edges { node { uri text
    _author { did comExampleTrailProfile { uri name } }
    replyTo { uri record { ... on Record { uri } ... on ComExampleTrailPost { text } } }
    _linked { comExampleTrailLike { authorCount } } } } } }`,
  `{ comExampleTrailPost { authorCount edges { node { uri tags _author { did handle } _linked { comExampleTrailLike { totalCount } } } } }
    comExampleTrailLike { groups(by: "subject") { value count record { uri rkey } } edges { node { uri subject { uri cid } } } }
    comExampleTrailFollow { edges { node { uri subjectResolved { did _linked { comExampleTrailFollow { totalCount } } } } } } }`,
];

async function ask(query) {
  const response = await fetch(url, { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify({ query }) });
  const { data, errors } = await response.json();
  assert.equal(errors, undefined);
  return data;
}

const { __type } = await ask(`{ __type(name: "Record") { possibleTypes { name } } }`);
const names = __type.possibleTypes.map(({ name }) => name);
const apollo = new ApolloClient({ link: new HttpLink({ uri: url }), cache: apolloCache(names) });
const urql = new Client({ url, exchanges: [urqlCache(names), fetchExchange] });
const clients = {
  apollo: (query, fetchPolicy) => apollo.query({ query: gql(query), fetchPolicy }),
  urql: (query, requestPolicy) => urql.query(query, {}, { requestPolicy }).toPromise(),
};

const withoutTypes = (data) => JSON.parse(JSON.stringify(data ?? null, (name, value) => name === "__typename" ? undefined : value));
for (const [name, send] of Object.entries(clients)) {
  for (const query of queries) await send(query, "network-only");
  for (const query of queries) assert.deepEqual(withoutTypes((await send(query, "cache-only")).data), await ask(query), name);
  console.log(name, "agrees");
}
