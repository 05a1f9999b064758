// Package reply gives every route, the server's or an app's, one way to read a
// request, to answer it and to refuse it.
//
// A route refuses by returning a Problem, which the client reads. Any other error is
// logged, and the client learns only that the request failed.
package reply

import (
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"log/slog"
	"net/http"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/labstack/echo/v4"
	"github.com/tidwall/gjson"

	"endorsed/internal/base/fair"
)

// Encoding lets a stranger's text be other than UTF-8, as that must not fail a reply.
var Encoding = json.JoinOptions(jsontext.AllowInvalidUTF8(true), json.Deterministic(true))

// CompleteHeader is "true" or "false" on every answer from the index. It is set before a route runs.
const CompleteHeader = "Index-Complete"

// Problem is a refusal for the client to read.
func Problem(status int, format string, args ...any) error {
	return echo.NewHTTPError(status, fmt.Sprintf(format, args...))
}

// BadRequest is a Problem with the request itself.
func BadRequest(format string, args ...any) error {
	return Problem(http.StatusBadRequest, format, args...)
}

// Refusal returns an error as a Problem, or nil if it is none. A busy server's also says when to try again.
func Refusal(c echo.Context, err error) *echo.HTTPError {
	if errors.Is(err, fair.ErrBusy) {
		c.Response().Header().Set(echo.HeaderCacheControl, "no-store") // in place of what the route meant for its answer
		c.Response().Header().Set(echo.HeaderRetryAfter, fair.RetryAfter)
		return echo.NewHTTPError(http.StatusServiceUnavailable, err.Error())
	}
	problem, _ := errors.AsType[*echo.HTTPError](err)
	return problem
}

// Failure gives every failure the XRPC shape: a name and a sentence.
func Failure(err error, c echo.Context) {
	if c.Response().Committed {
		return
	}
	failure := Refusal(c, err)
	if failure == nil {
		slog.Error("request failed", "route", c.Path(), "error", err)
		failure = echo.NewHTTPError(http.StatusInternalServerError, "the request failed; the daemon's log says why")
	}
	body, _ := json.Marshal(struct {
		Error   string `json:"error"`
		Message string `json:"message"`
	}{strings.ReplaceAll(http.StatusText(failure.Code), " ", ""), fmt.Sprint(failure.Message)}, Encoding)
	_ = c.JSONBlob(failure.Code, append(body, '\n'))
}

// JSON answers at once with a value that is small, or an admin's.
func JSON[T any](c echo.Context, value T) error {
	body, err := Encode(value, nil)
	if err != nil {
		return err
	}
	return Tagged(c, echo.MIMEApplicationJSON, body)
}

// Encode gives the body for a value, unless there is an error.
func Encode[T any](value T, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	body, err := json.Marshal(value, Encoding)
	return append(body, '\n'), err
}

// InTurn answers with what work makes in a turn. See fair.Answer.
func InTurn(c echo.Context, contentType string, work func(*fair.Turn) ([]byte, error)) error {
	return fair.Answer(c.Request().Context(), work, func(body []byte) error { return Tagged(c, contentType, body) })
}

// Tagged sends a body under an ETag of its content, so every replica gives the same one.
func Tagged(c echo.Context, contentType string, body []byte) error {
	header := c.Response().Header()
	header.Set(echo.HeaderXContentTypeOptions, "nosniff")
	if method := c.Request().Method; method == http.MethodGet || method == http.MethodHead {
		sum := fnv.New64a()
		_, _ = sum.Write(body)
		tag := `"` + strconv.FormatUint(sum.Sum64(), 36) + `"`
		header.Set("ETag", tag)
		header.Set(echo.HeaderCacheControl, cmp.Or(header.Get(echo.HeaderCacheControl), "no-cache"))
		if cached := c.Request().Header.Get("If-None-Match"); cached == "*" || strings.Contains(cached, tag) {
			return c.NoContent(http.StatusNotModified)
		}
	}
	return c.Blob(http.StatusOK, contentType, body)
}

// MaxBodyBytes is the limit on a JSON body.
const MaxBodyBytes = 2 << 20

// ListLimits has the most items that each list in a body may hold.
type ListLimits map[string]int64

// ReadJSON decodes the request's body, and refuses a misspelled member instead of ignoring it.
func ReadJSON[T any](c echo.Context, into *T, limits ListLimits) error {
	body, err := fair.ReadBody(c.Response().Writer, c.Request(), MaxBodyBytes)
	for name, limit := range limits { // before anything is decoded: a list of empty items takes fifty times its size
		if items := gjson.GetBytes(body, name+".#").Int(); err == nil && items > limit {
			return BadRequest("%s has %d items; the limit is %d", name, items, limit)
		}
	}
	if err == nil {
		err = json.Unmarshal(body, into, json.RejectUnknownMembers(true))
	}
	var tooLarge *http.MaxBytesError
	var misfit *json.SemanticError
	switch {
	case err == nil, errors.Is(err, fair.ErrBusy):
		return err
	case errors.As(err, &tooLarge):
		return Problem(http.StatusRequestEntityTooLarge, "the body is over %d bytes", MaxBodyBytes)
	case errors.Is(err, json.ErrUnknownName) && errors.As(err, &misfit):
		return BadRequest("the body has an unknown member %.100q", misfit.JSONPointer)
	case errors.As(err, &misfit):
		return BadRequest("the body has the wrong type of value at %.100q", misfit.JSONPointer)
	}
	return BadRequest("the body is not valid JSON: %.200v", err)
}

// The sizes of a page.
const (
	defaultLimit = 100
	MaxLimit     = 1000
)

// LimitParam reads the size of a page.
func LimitParam(c echo.Context) (int, error) {
	text := c.QueryParam("limit")
	if text == "" {
		return defaultLimit, nil
	}
	limit, err := strconv.Atoi(text)
	if err != nil || limit < 1 || limit > MaxLimit {
		return 0, BadRequest("limit %.20q is not a number from 1 to %d", text, MaxLimit)
	}
	return limit, nil
}

// BoolParam reads a parameter that is false unless given.
func BoolParam(c echo.Context, name string) (bool, error) {
	text := c.QueryParam(name)
	value, err := strconv.ParseBool(text)
	if err != nil && text != "" {
		return false, BadRequest("%s %.20q is neither true nor false", name, text)
	}
	return value, nil
}
