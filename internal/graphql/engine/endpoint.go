package engine

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
	"github.com/vektah/gqlparser/v2/ast"

	"endorsed/internal/base/lru"
)

// An Endpoint answers requests. It is safe for concurrent use.
type Endpoint struct {
	// Schemas are tried in order, until a document is valid in one. Validation
	// errors and introspection always come from the first.
	Schemas []*Schema
	// Load returns the text for the keys of an operation's Later values. It may
	// stop after any key, and is then called again with the rest.
	Load func(c *Call, keys []any) ([]string, error)
	// ErrorStatus is the HTTP status of a response with GraphQL errors; 200 if zero.
	ErrorStatus int

	prepared  sync.Once
	documents *lru.Cache[string, *document]
}

// An Operation is a request that has been read: ready to run, or else to be refused.
type Operation struct {
	endpoint   *Endpoint
	schema     *Schema
	definition *ast.OperationDefinition
	variables  Args
	errs       []*Error

	argumentBytes int
}

type request struct {
	query, operationName string
	variables            gjson.Result
}

// Read takes the operation from a POST's body, or from any other request's URL.
func (e *Endpoint) Read(w http.ResponseWriter, r *http.Request) *Operation {
	o := &Operation{endpoint: e}
	req, err := readRequest(w, r)
	if err == nil {
		err = o.prepare(req)
	}
	if err != nil {
		o.errs = []*Error{err}
	}
	return o
}

const pooledBody = 64 << 10

var bodies = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func readRequest(w http.ResponseWriter, r *http.Request) (request, *Error) {
	if r.Method != http.MethodPost {
		params := r.URL.Query()
		given := cmp.Or(params.Get("variables"), "null")
		variables, ok := parseObject([]byte(given))
		if !ok && given != "null" {
			return request{}, refusal(BadRequest, "variables must be a JSON object")
		}
		return request{params.Get("query"), params.Get("operationName"), variables}, nil
	}
	body := bodies.Get().(*bytes.Buffer)
	defer func() {
		body.Reset()
		if body.Cap() <= pooledBody {
			bodies.Put(body)
		}
	}()
	_, err := body.ReadFrom(http.MaxBytesReader(w, r.Body, maxBody))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return request{}, refusal(requestTooLarge, "the body is larger than %d MiB", maxBody>>20)
	}
	object, ok := parseObject(body.Bytes())
	if err != nil || !ok {
		return request{}, refusal(BadRequest, "the body must be a JSON object")
	}
	var req request
	for name, value := range object.ForEach {
		switch {
		case value.Type == gjson.Null:
		case name.Str == "query" && value.Type == gjson.String:
			req.query = value.Str
		case name.Str == "operationName" && value.Type == gjson.String:
			req.operationName = value.Str
		case name.Str == "variables" && value.IsObject():
			req.variables = value
		case name.Str == "query" || name.Str == "operationName" || name.Str == "variables":
			return request{}, refusal(BadRequest, "query and operationName must be strings, and variables an object")
		}
	}
	return req, nil
}

func parseObject(text jsontext.Value) (gjson.Result, bool) {
	if text.Kind() != '{' || !text.IsValid(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)) {
		return gjson.Result{}, false
	}
	return gjson.ParseBytes(text), true
}

func (o *Operation) prepare(req request) (err *Error) {
	if req.query == "" {
		return refusal(BadRequest, "the request has no query")
	}
	var doc *document
	doc, o.errs = o.endpoint.document(req.query)
	if doc == nil {
		return nil
	}
	o.schema, o.definition = doc.schema, doc.Operations.ForName(req.operationName)
	switch {
	case o.definition == nil && req.operationName == "":
		return Errorf(BadInput, "operationName is needed unless the query has exactly one operation")
	case o.definition == nil:
		return Errorf(BadInput, "the query has no operation named %q", req.operationName)
	}
	o.variables, err = coerceVariables(o.schema.types, o.definition, req.variables)
	return err
}

// IsMutation reports whether the request selects a mutation.
func (o *Operation) IsMutation() bool {
	return o.definition != nil && o.definition.Operation == ast.Mutation
}

// Valid reports whether the operation will run.
func (o *Operation) Valid() bool { return o.errs == nil }

// Respond runs the operation, with root as the parent of its top fields.
func (o *Operation) Respond(ctx context.Context, w http.ResponseWriter, root any) {
	failure := cmp.Or(o.endpoint.ErrorStatus, http.StatusOK)
	if !o.Valid() {
		Refuse(w, cmp.Or(o.errs[0].status, failure), o.errs...)
		return
	}
	c := newCall(ctx, o)
	defer c.release()
	c.execute(root)
	if c.heavy { // others wait for this reader
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTimeout))
	}
	status := http.StatusOK
	if c.errs != nil {
		status = failure
	}
	send(w, status, c.out)
}

// Refuse answers with errors and no data.
func Refuse(w http.ResponseWriter, status int, errs ...*Error) {
	send(w, status, append(appendErrors([]byte{'{'}, errs), '}'))
}

func send(w http.ResponseWriter, status int, body []byte) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_, _ = w.Write(body)
}
