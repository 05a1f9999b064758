package engine

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/vektah/gqlparser/v2/gqlerror"
)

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

	// status is set where the request is refused before it is read as GraphQL.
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

func appendErrors(out []byte, errs []*Error) []byte {
	list, _ := json.Marshal(errs, jsontext.AllowInvalidUTF8(true)) // strings and numbers cannot fail
	return append(append(out, `"errors":`...), list...)
}
