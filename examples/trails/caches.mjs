// The caches of Apollo and urql, set up for any schema that endorsed serves.
// Record has the names that { __type(name: "Record") { possibleTypes { name } } } gives.
import { InMemoryCache } from "@apollo/client";
import { cacheExchange } from "@urql/exchange-graphcache";

export const apolloCache = (Record) => new InMemoryCache({
  possibleTypes: { Record, Other: [".*"] },
  typePolicies: { Record: { keyFields: ["uri"] }, Issuer: { keyFields: ["did"] }, Other: { keyFields: false, merge: true } },
});

export const urqlCache = (Record) => cacheExchange({
  possibleTypes: { Record },
  keys: new Proxy({}, { get: (_, type) => (data) => Record.includes(type) ? data.uri : type === "Issuer" ? data.did : null }),
});
