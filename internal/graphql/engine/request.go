package engine

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"endorsed/internal/base/fair"
)

type request struct {
	query, operationName string
	variables            gjson.Result
	// persisted is set if the request names its query by a hash, as Apollo's clients may.
	persisted bool
}

// A Request is what a client sent, which takes little room until it is decoded.
type Request struct {
	// Body is a JSON object, unless url is set.
	Body    []byte
	url     *url.URL
	refused *Error
}

// Read takes a POST's body, or any other request's URL.
func Read(w http.ResponseWriter, r *http.Request) Request {
	if r.Method != http.MethodPost {
		return Request{url: r.URL}
	}
	body, err := fair.ReadBody(w, r, maxBody)
	switch _, tooLarge := errors.AsType[*http.MaxBytesError](err); {
	case tooLarge:
		return Request{refused: refusal(requestTooLarge, "the body is larger than %d MiB", maxBody>>20)}
	case errors.Is(err, fair.ErrBusy):
		return Request{refused: Busy(err)}
	case err != nil:
		return Request{refused: refusal(BadRequest, "the body must be a JSON object")}
	}
	return Request{Body: body}
}

func (r Request) decode(turn *fair.Turn) (request, *Error) {
	switch {
	case r.refused != nil:
		return request{}, r.refused
	case r.url != nil:
		return decodeURL(r.url.Query())
	case !turn.Spend(len(r.Body) / requestBytesPerRow):
		return request{}, Busy(fair.ErrBusy)
	}
	return decodeBody(r.Body)
}

func decodeURL(params url.Values) (request, *Error) {
	given := cmp.Or(params.Get("variables"), "null")
	variables, ok := parseObject([]byte(given))
	if !ok && given != "null" {
		return request{}, refusal(BadRequest, "variables must be a JSON object")
	}
	persisted := gjson.Get(params.Get("extensions"), "persistedQuery").IsObject()
	return request{params.Get("query"), params.Get("operationName"), variables, persisted}, nil
}

func decodeBody(body []byte) (request, *Error) {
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
