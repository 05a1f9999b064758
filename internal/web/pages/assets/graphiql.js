// Starts GraphiQL, which the page's deferred scripts have loaded by now if their CDN could be reached.
import { $, el } from "./dom.js";

const { React, ReactDOM, GraphiQL } = window;

if (React && ReactDOM && GraphiQL) {
  const url = new URL("graphql", location).href;
  const fetcher = GraphiQL.createFetcher({ url, subscriptionUrl: url.replace(/^http/, "ws") });
  const editor = React.createElement(GraphiQL, { fetcher, shouldPersistHeaders: true, inputValueDeprecation: true });
  ReactDOM.createRoot($("graphiql")).render(editor);
} else {
  $("notice").replaceChildren("GraphiQL could not be loaded from cdn.jsdelivr.net. The ", el("a", { href: "explorer" }, "explorer"), " works offline.");
}
