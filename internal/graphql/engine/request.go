package engine

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"endorsed/internal/base/budget"
)

type request struct {
	query, operationName string
	variables            gjson.Result
	// persisted is set if the request names its query by a hash, as Apollo's clients may.
	persisted bool
}

// variableBytes is about the most that the variables take once they are decoded.
func (r request) variableBytes() int {
	const valueBytes, objectBytes = 32, 384
	values, objects := strings.Count(r.variables.Raw, ","), strings.Count(r.variables.Raw, "{")
	return min(values, maxNodes)*valueBytes + min(objects, maxNodes)*objectBytes
}

// buffers has room for small bodies and answers.
var buffers = sync.Pool{New: func() any { return new([bufferBytes]byte) }}

const bufferBytes = 20 << 10

func (o *Operation) readRequest(w http.ResponseWriter, r *http.Request) (request, *Error) {
	if r.Method != http.MethodPost {
		params := r.URL.Query()
		given := cmp.Or(params.Get("variables"), "null")
		variables, ok := parseObject([]byte(given))
		if !ok && given != "null" {
			return request{}, refusal(BadRequest, "variables must be a JSON object")
		}
		persisted := gjson.Get(params.Get("extensions"), "persistedQuery").IsObject()
		return request{params.Get("query"), params.Get("operationName"), variables, persisted}, nil
	}
	buffer := buffers.Get().(*[bufferBytes]byte)
	defer buffers.Put(buffer)
	body, err := budget.ReadBody(w, r, maxBody, buffer[:])
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return request{}, refusal(requestTooLarge, "the body is larger than %d MiB", maxBody>>20)
	}
	if errors.Is(err, budget.ErrBusy) {
		return request{}, busy()
	}
	if err != nil {
		return request{}, refusal(BadRequest, "the body must be a JSON object")
	}
	return o.decode(r.Context(), body)
}

func (o *Operation) decode(ctx context.Context, body []byte) (request, *Error) {
	held := o.grow(ctx, 3*len(body)) // as text, unescaped, and as the parser's source
	if !held {
		return request{}, busy()
	}
	if jsontext.Value(body).Kind() == '[' {
		return request{}, refusal(BadRequest, "the body is an array, and batching is not supported: send each operation in its own request")
	}
	object, ok := parseObject(body)
	if !ok {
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
		case name.Str == "extensions":
			req.persisted = value.Get("persistedQuery").IsObject()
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
