package engine

import (
	"cmp"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/gqlerror"

	"endorsed/internal/base/fair"
	"endorsed/internal/base/lru"
)

const (
	maxBody    = 1 << 20
	maxErrors  = 20
	maxMessage = 500
	// requestBytesPerRow is how much of a request is decoded in the time that a row is visited.
	requestBytesPerRow = 4
)

// lenient takes what JavaScript's JSON.parse takes.
var lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

// An Endpoint answers requests. It is safe for concurrent use.
type Endpoint struct {
	// Schemas are tried in order, until a document is valid in one. Validation
	// errors and introspection always come from the first.
	Schemas []*Schema
	// Acquire returns what one run of an operation reads.
	Acquire func(*Call) Source
	// ErrorStatus is the HTTP status of a plain JSON response with GraphQL errors; 200 if zero.
	ErrorStatus int

	prepared  sync.Once
	documents *lru.Cache[string, *document]
}

// A Source is the data at one moment. Every field of an operation is resolved from the same one.
type Source interface {
	// Err says why nothing that was read may be used. The client is told to try again.
	Err() error
	Release()
}

// A Request is what a client sent. It is not decoded until it has a turn, so that it takes little memory while it waits.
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

// Respond runs a request, with root as the parent of its top fields.
func (e *Endpoint) Respond(w http.ResponseWriter, r *http.Request, sent Request, root any) {
	mediaType := negotiate(r)
	// These are the statuses of an operation that could not run, and of one that ran and met errors.
	invalid, failed := http.StatusBadRequest, http.StatusOK
	if mediaType == plainJSON {
		failed = cmp.Or(e.ErrorStatus, http.StatusOK)
		invalid = failed
	}
	var status int
	err := fair.Answer(r.Context(), func(turn *fair.Turn) ([]byte, error) {
		o := e.Prepare(turn, sent)
		if o.IsSubscription() {
			o.Errors = []*Error{Errorf(validationFailed, "a subscription needs a WebSocket: connect to /graphql/ws with the protocol graphql-transport-ws")}
		}
		result := Result{Errors: o.Errors}
		if o.Errors == nil {
			result = o.Run(root, Spent{})
		}
		switch {
		case len(result.Errors) == 0:
			status = http.StatusOK
		case o.Errors != nil || result.Errors[0].status != 0:
			status = cmp.Or(result.Errors[0].status, invalid)
			return encodeRefusal(result.Errors), nil
		default:
			status = failed
		}
		return result.JSON, nil
	}, func(answer []byte) error {
		send(w, mediaType, status, answer)
		return nil
	})
	if err != nil {
		Refuse(w, r, http.StatusServiceUnavailable, Busy(err))
	}
}

// An Operation is a request that has been decoded in a turn: ready to run in it, or else to be refused.
type Operation struct {
	// Errors is nil if it can run.
	Errors []*Error

	endpoint      *Endpoint
	turn          *fair.Turn
	schema        *Schema
	definition    *ast.OperationDefinition
	variables     Args
	argumentBytes int
}

// IsMutation reports whether the request selects a mutation.
func (o *Operation) IsMutation() bool {
	return o.definition != nil && o.definition.Operation == ast.Mutation
}

// IsSubscription reports whether the request selects a subscription.
func (o *Operation) IsSubscription() bool {
	return o.definition != nil && o.definition.Operation == ast.Subscription
}

// Prepare decodes and validates a request.
func (e *Endpoint) Prepare(turn *fair.Turn, sent Request) *Operation {
	o := &Operation{endpoint: e, turn: turn}
	if err := o.prepare(sent); err != nil {
		o.Errors = []*Error{err}
	}
	return o
}

func (o *Operation) prepare(sent Request) *Error {
	p, err := sent.decode(o.turn)
	switch {
	case err != nil:
		return err
	case p.Query == "" && gjson.Get(string(p.Extensions), "persistedQuery").IsObject():
		// On these very words Apollo's clients send the query, and no more hashes.
		return Errorf(notPersisted, "PersistedQueryNotSupported")
	case p.Query == "":
		return refusal(BadRequest, "the request has no query")
	}
	var doc *document
	if doc, o.Errors = o.document(p.Query); doc == nil {
		return nil
	}
	o.schema, o.definition = doc.schema, doc.operations.ForName(p.OperationName)
	switch {
	case o.definition == nil && p.OperationName == "":
		return Errorf(BadInput, "operationName is needed unless the query has exactly one operation")
	case o.definition == nil:
		return Errorf(BadInput, "the query has no operation named %q", p.OperationName)
	}
	return o.coerceVariables(gjson.Parse(string(p.Variables)))
}

// parameters are a decoded Request.
type parameters struct {
	Query         string  `json:"query"`
	OperationName string  `json:"operationName"`
	Variables     rawJSON `json:"variables"`
	Extensions    rawJSON `json:"extensions"`
}

// rawJSON is a value that is left for gjson to read, which needs a string.
type rawJSON string

func (r *rawJSON) UnmarshalJSON(text []byte) error {
	*r = rawJSON(text)
	return nil
}

func (r Request) decode(turn *fair.Turn) (p parameters, refused *Error) {
	switch {
	case r.refused != nil:
		return p, r.refused
	case r.url != nil:
		values := r.url.Query()
		p = parameters{values.Get("query"), values.Get("operationName"), rawJSON(values.Get("variables")), rawJSON(values.Get("extensions"))}
		if !p.variablesFit() || p.Variables != "" && !jsontext.Value(p.Variables).IsValid(lenient) {
			return p, refusal(BadRequest, "variables must be a JSON object")
		}
		return p, nil
	case !turn.Spend(len(r.Body) / requestBytesPerRow):
		return p, Busy(fair.ErrBusy)
	}
	err := json.Unmarshal(r.Body, &p, lenient)
	_, mistyped := errors.AsType[*json.SemanticError](err)
	switch kind := jsontext.Value(r.Body).Kind(); {
	case kind == '[':
		return p, refusal(BadRequest, "the body is an array, and batching is not supported: send each operation in its own request")
	case kind != '{' || err != nil && !mistyped:
		return p, refusal(BadRequest, "the body must be a JSON object")
	case mistyped || !p.variablesFit():
		return p, refusal(BadRequest, "query and operationName must be strings, and variables an object")
	}
	return p, nil
}

func (p parameters) variablesFit() bool {
	variables := gjson.Parse(string(p.Variables))
	return variables.Type == gjson.Null || variables.IsObject()
}

// The media types of an answer. Under the second, which is GraphQL over HTTP's own,
// the status is 200 exactly when the operation ran.
const (
	plainJSON       = "application/json"
	graphQLResponse = "application/graphql-response+json"
)

// negotiate picks graphQLResponse only for a client that names it, and does not prefer plainJSON.
func negotiate(r *http.Request) string {
	weights := map[string]float64{}
	for accepted := range strings.SplitSeq(strings.Join(r.Header.Values("Accept"), ","), ",") {
		mediaType, params, _ := mime.ParseMediaType(accepted)
		if mediaType == plainJSON || mediaType == graphQLResponse {
			weights[mediaType], _ = strconv.ParseFloat(cmp.Or(params["q"], "1"), 64)
		}
	}
	if weight := weights[graphQLResponse]; weight > 0 && weight >= weights[plainJSON] {
		return graphQLResponse
	}
	return plainJSON
}

// Refuse answers with errors and no data.
func Refuse(w http.ResponseWriter, r *http.Request, status int, errs ...*Error) {
	send(w, negotiate(r), status, encodeRefusal(errs))
}

func encodeRefusal(errs []*Error) []byte {
	body, _ := json.Marshal(map[string][]*Error{"errors": errs}, lenient) // strings and numbers cannot fail
	return body
}

func send(w http.ResponseWriter, mediaType string, status int, body []byte) {
	if status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", fair.RetryAfter)
	}
	w.Header().Add("Vary", "Accept")
	w.Header().Set("Content-Type", mediaType)
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_, _ = w.Write(body)
}

// A Code tells clients what kind of error they met.
type Code string

// The engine's codes.
const (
	BadRequest       Code = "BAD_REQUEST"
	notPersisted     Code = "PERSISTED_QUERY_NOT_SUPPORTED"
	requestTooLarge  Code = "REQUEST_TOO_LARGE"
	parseFailed      Code = "GRAPHQL_PARSE_FAILED"
	validationFailed Code = "GRAPHQL_VALIDATION_FAILED"
	BadInput         Code = "BAD_USER_INPUT"
	tooDeep          Code = "QUERY_TOO_DEEP"
	TooComplex       Code = "QUERY_TOO_COMPLEX"
	responseTooLarge Code = "RESPONSE_TOO_LARGE"
	timedOut         Code = "QUERY_TIMEOUT"
	serverBusy       Code = "SERVER_BUSY"
	internal         Code = "INTERNAL_SERVER_ERROR"
)

// An Error is one entry of a response's errors.
type Error struct {
	Message    string              `json:"message"`
	Locations  []gqlerror.Location `json:"locations,omitempty"`
	Path       []any               `json:"path,omitempty"`
	Extensions struct {
		Code Code `json:"code"`
	} `json:"extensions"`

	// status is the HTTP status, if the error has one of its own. The answer then has no data.
	status int
}

func (e *Error) Error() string { return e.Message }

// Errorf makes an error for the client to read.
func Errorf(code Code, format string, args ...any) *Error {
	e := &Error{Message: fmt.Sprintf(format, args...)}
	if len(e.Message) > maxMessage {
		e.Message = strings.ToValidUTF8(e.Message[:maxMessage], "") + "…"
	}
	e.Extensions.Code = code
	return e
}

func refusal(code Code, format string, args ...any) *Error {
	e := Errorf(code, format, args...)
	e.status = http.StatusBadRequest
	return e
}

// Busy is the error of a request that may be tried again.
func Busy(cause error) *Error {
	e := Errorf(serverBusy, "%v", cause)
	e.status = http.StatusServiceUnavailable
	return e
}

// coded returns a new Error for err, with code unless it has its own.
func coded(code Code, err error) *Error {
	if own, ok := errors.AsType[*Error](err); ok {
		return new(*own)
	}
	if located, ok := errors.AsType[*gqlerror.Error](err); ok {
		e := Errorf(code, "%s", located.Message)
		e.Locations = located.Locations[:min(len(located.Locations), maxErrors)]
		return e
	}
	return Errorf(code, "%v", err)
}

func locate(p *ast.Position) gqlerror.Location {
	return gqlerror.Location{Line: p.Line, Column: p.Column}
}
