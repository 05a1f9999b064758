package api_test

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/tidwall/gjson"

	"endorsed/api"
	"endorsed/collector"
	"endorsed/internal/testing/apitest"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet"
)

// A contract is the served OpenAPI document.
type contract struct {
	gjson.Result
	t       testing.TB
	schemas *jsonschema.Compiler
}

func (r *rig) contract() contract {
	text := r.ask("GET /openapi.json", "").Body
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	if err != nil {
		r.t.Fatal(err)
	}
	forbidUndocumented(document, "")
	c := contract{gjson.Parse(text), r.t, jsonschema.NewCompiler()}
	c.schemas.AssertFormat()
	if err := c.schemas.AddResource("openapi.json", document); err != nil {
		r.t.Fatal(err)
	}
	return c
}

// forbidUndocumented closes each object where it is used, since one named schema may extend another.
func forbidUndocumented(value any, parent string) {
	object, _ := value.(map[string]any)
	for name, member := range object {
		if child, ok := member.(map[string]any); ok && parent != "schemas" && (child["$ref"] != nil || child["properties"] != nil) {
			child["unevaluatedProperties"] = false
		}
		forbidUndocumented(member, name)
	}
}

// operations returns each "METHOD /path/{name}", in order.
func (c contract) operations() (lines []string) {
	for path, item := range c.Get("paths").Map() {
		for method := range item.Map() {
			if method != "parameters" {
				lines = append(lines, strings.ToUpper(method)+" "+path)
			}
		}
	}
	slices.Sort(lines)
	return lines
}

// validate holds JSON to the schema at a JSON pointer.
func (c contract) validate(pointer, text string) {
	c.t.Helper()
	schema, err := c.schemas.Compile("openapi.json" + pointer)
	if err != nil {
		c.t.Fatal(err)
	}
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	if err == nil {
		err = schema.Validate(value)
	}
	if err != nil {
		c.t.Errorf("%.300s: %v", text, err)
	}
}

// check holds a request's body and its answer to their operation.
func (c contract) check(operation, body string, got apitest.Answer) {
	c.t.Helper()
	const jsonSchema = "/content/application~1json/schema"
	method, path, _ := strings.Cut(operation, " ")
	method = strings.ToLower(method)
	pointer := "#/paths/" + url.PathEscape(strings.ReplaceAll(path, "/", "~1")) + "/" + method
	if body != "" {
		c.validate(pointer+"/requestBody"+jsonSchema, body)
	}
	responses, status := c.Get("paths").Map()[path].Get(method+".responses").Map(), strconv.Itoa(got.Status)
	if !responses[status].Exists() {
		status = "default"
	}
	response := responses[status]
	pointer += "/responses/" + status
	if response.Get("$ref").Exists() {
		pointer = response.Get("$ref").Str
		response = c.Get(strings.ReplaceAll(pointer[len("#/"):], "/", "."))
	}
	content := response.Get("content").Map()
	switch mediaType, _, _ := strings.Cut(got.Header.Get("Content-Type"), ";"); {
	case len(content) == 0 && got.Body == "", content["*/*"].Exists():
	case !content[mediaType].Exists():
		c.t.Errorf("%s: %d with %q is not documented", operation, got.Status, mediaType)
	case mediaType == "application/json":
		c.validate(pointer+jsonSchema, got.Body)
	}
}

func TestTheDocumentHasEveryRouteAndNoOther(t *testing.T) {
	r := newRig(t, api.Config{})
	routes, err := api.Routes(api.Config{Node: r.Node.Node, Apps: nodetest.Apps()})
	if err != nil {
		t.Fatal(err)
	}
	// The GraphQL handlers get every method, so as to refuse the wrong ones in their own shape.
	taken := map[string][]string{"/graphql": {http.MethodGet, http.MethodPost}, "/notifications/graphql": {http.MethodPost}}
	var registered []string
	for _, route := range routes {
		if only := taken[route.Path]; route.Method != http.MethodHead && (only == nil || slices.Contains(only, route.Method)) {
			registered = append(registered, route.Method+" "+regexp.MustCompile(`:(\w+)`).ReplaceAllString(route.Path, "{$1}"))
		}
	}
	slices.Sort(registered)
	if diff := cmp.Diff(registered, r.contract().operations()); diff != "" {
		t.Errorf("-registered +documented:\n%s", diff)
	}
}

func TestRepliesMatchTheDocument(t *testing.T) {
	r := newRig(t, api.Config{AdminToken: "secret", ServiceDID: "did:web:index.example", Labelers: []*collector.Labeler{{DID: "did:web:labels.example"}}})
	c, next := r.contract(), r.follow("", "")
	fern := r.net.NewAccount(r.net.NewPDS(), "fern.test")
	fern.Put(endorsements, "k", `{"subject":"moss.example"}`)
	r.Feed(endorsing(1, didA, "fern.test"), endorsing(2, didB, string(fern.DID)), simnet.Create(second(3), didA, cards, "k", cardBody), []byte("{"))
	r.Feed(simnet.Delete(second(4), didA, cards, "k"))
	for range 4 {
		_, data := next()
		c.validate("#/paths/~1changes/get/responses/200/content/text~1event-stream/x-event-data", data)
	}

	card, tried := "at://"+didA+"/"+cards+"/k", map[string]bool{}
	try := func(status int, operation, query, body string) {
		t.Helper()
		line := strings.NewReplacer("{did}", didC, "{name}", "style.css").Replace(operation) + "?" + query
		got := r.ask(line, body, "Authorization", "Bearer secret")
		tried[operation] = true
		if got.Status != status {
			t.Errorf("%s gave %d %s", line, got.Status, got.Body)
		}
		c.check(operation, body, got)
	}
	try(200, "GET /endorsements", "subject=fern.test&merge=true&viewer=fern.test&limit=1", "")
	try(400, "GET /endorsements", "", "")
	try(200, "POST /endorsements/counts", "", fmt.Sprintf(`{"subjects":["fern.test","a b"],"follows":[%q],"viewer":"fern.test","merge":true}`, didA))
	try(200, "GET /endorsements/by", "did="+didA, "")
	try(200, "GET /endorsements/by", "viewer=fern.test&merge=true&did="+didA, "")
	try(200, "GET /endorsements/top", "limit=1", "")
	try(200, "GET /endorsements/top", "viewer=fern.test&merge=true", "")
	try(200, "GET /endorsements/network", "viewer=fern.test", "")
	try(200, "POST /endorsements/network", "", fmt.Sprintf(`{"follows":[%q,%q],"viewer":"fern.test","merge":true,"limit":1,"cursor":null}`, didA, didB))
	r.Feed(apitest.StewardFrames(string(fern.DID))...)
	try(200, "GET /funding", "subject=fern.test&merge=true&viewer=fern.test", "")
	try(200, "GET /funding", "subject=moss.example", "")
	try(200, "GET /endorsements/badge.svg", "subject=fern.test", "")
	try(200, "GET /records/resolve", "uri="+card, "")
	try(200, "POST /records/resolve", "", fmt.Sprintf(`{"records":[{"uri":"at://%s/%s/k1","cid":"x"}]}`, didA, endorsements))
	try(410, "GET /changes", "after=999999-1", "")
	try(200, "GET /graphql", "query={__typename}", "")
	try(200, "POST /graphql", "", `{"query":"{endorsementClosure(viewer:\"x\",degree:1){truncated}}"}`)
	try(400, "POST /graphql", "", "")
	try(400, "GET /graphql/ws", "", "")
	tried["GET /explorer/"] = true // the client follows it
	try(401, "POST /notifications/graphql", "", `{"query":"{__typename}"}`)
	try(200, "POST /admin/backfill", "", `{"dids":["fern.test","nobody.test"],"followsOf":[],"discover":false,"dryRun":true,"verify":false}`)
	try(204, "PUT /admin/blocks/{did}", "", "")
	try(204, "DELETE /admin/blocks/{did}", "", "")
	for _, operation := range c.operations() {
		if !tried[operation] {
			try(200, operation, "", "")
		}
	}
}
