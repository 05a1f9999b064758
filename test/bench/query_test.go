package bench

import (
	"encoding/json"
	"math/rand/v2"

	"github.com/tidwall/gjson"

	"endorsed/internal/testing/testkit"
)

// A call is a request without its host.
type call struct {
	path, body string
	signer     string // the account whose service token it needs, if any
}

// A query is a family of calls.
type query struct {
	name   string
	filled string // a gjson path that an answer has if it found something
	vary   func(*rand.Rand) call
}

type vars = map[string]any

func post(path string, body vars) call {
	text, _ := json.Marshal(body) // only strings and lists: cannot fail
	return call{path: path, body: string(text)}
}

func graphQL(document string, variables vars) call {
	return post("/graphql", vars{"query": document, "variables": variables})
}

func always(c call) func(*rand.Rand) call { return func(*rand.Rand) call { return c } }

// calls returns many forms of a query, the same ones in every run.
func (q query) calls() (calls []call) {
	rng := rand.New(rand.NewPCG(seed, 0))
	for range 1001 {
		calls = append(calls, q.vary(rng))
	}
	return calls
}

// requests prepares a query for the running daemon. Only tokens are made as they are needed.
func (r *rig) requests(q query) source {
	calls, host := q.calls(), r.host()
	var plain [][]byte
	for _, c := range calls {
		plain = append(plain, request(host, c.path, "", c.body))
	}
	return func(i int) []byte {
		c := calls[i%len(calls)]
		if c.signer == "" {
			return plain[i%len(calls)]
		}
		return request(host, c.path, r.directory.authorization(c.signer), c.body)
	}
}

// checked is requests for a query that must find something, since an empty answer is quick and proves nothing.
func (r *rig) checked(q query) source {
	next, c := r.requests(q), dial(r.b, r.host())
	defer c.close()
	for i := range 20 {
		_, err := c.timed(next(i))
		testkit.Must(r.b, err)
		if gjson.GetBytes(c.body.Bytes(), q.filled).Exists() {
			return next
		}
	}
	r.b.Fatalf("%s: no %s in %.300s", q.name, q.filled, c.body.Bytes())
	return nil
}

// nestedPages walks through the newest 50 pages of activities, by this daemon's own cursors, and repeats those requests.
func (r *rig) nestedPages() source {
	c := dial(r.b, r.host())
	defer c.close()
	var pages [][]byte
	for after := ""; len(pages) < 50; {
		page := graphQL(nested, vars{"after": after})
		pages = append(pages, request(r.host(), page.path, "", page.body))
		_, err := c.timed(pages[len(pages)-1])
		testkit.Must(r.b, err)
		list := gjson.GetBytes(c.body.Bytes(), "data.*")
		if !list.Get("edges.19").Exists() || !list.Get("edges.#(node.workScope.scope)").Exists() {
			r.b.Fatalf("page %d is short or lacks nested fields; are -events too few? %.300s", len(pages), list.Raw)
		}
		after = list.Get("pageInfo.endCursor").Str
	}
	return func(i int) []byte { return pages[i%len(pages)] }
}

// lacksFieldOf reports whether the daemon is too old for a query.
func (r *rig) lacksFieldOf(q query) bool {
	c := dial(r.b, r.host())
	defer c.close()
	_, _ = c.timed(r.requests(q)(0)) // checked reports any other failure
	return gjson.GetBytes(c.body.Bytes(), "errors.0.extensions.code").Str == "GRAPHQL_VALIDATION_FAILED"
}
