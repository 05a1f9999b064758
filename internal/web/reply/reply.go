// Package reply gives every route, the server's or an app's, one way to read a
// request, to answer it and to refuse it.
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

	"endorsed/internal/base/budget"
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

// Busy is the Problem of a request that the budget has no room for.
func Busy(c echo.Context) error {
	c.Response().Header().Set(echo.HeaderCacheControl, "no-store") // in place of what the route meant for its answer
	c.Response().Header().Set(echo.HeaderRetryAfter, budget.RetryAfter)
	return Problem(http.StatusServiceUnavailable, "%v", budget.ErrBusy)
}

// Failure gives every failure the XRPC shape: a name and a sentence.
func Failure(err error, c echo.Context) {
	failure := &echo.HTTPError{Code: http.StatusInternalServerError, Message: "the request failed; the daemon's log says why"}
	if !errors.As(err, &failure) && !c.Response().Committed {
		slog.Error("request failed", "route", c.Path(), "error", err)
	}
	if c.Response().Committed {
		return
	}
	body, _ := json.Marshal(struct {
		Error   string `json:"error"`
		Message string `json:"message"`
	}{strings.ReplaceAll(http.StatusText(failure.Code), " ", ""), fmt.Sprint(failure.Message)}, Encoding)
	_ = c.JSONBlob(failure.Code, append(body, '\n'))
}

// JSON answers with a value.
func JSON[T any](c echo.Context, value T) error {
	body, err := json.Marshal(value, Encoding)
	if err != nil {
		return err
	}
	return Tagged(c, echo.MIMEApplicationJSON, append(body, '\n'))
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
		if held := c.Request().Header.Get("If-None-Match"); held == "*" || strings.Contains(held, tag) {
			return c.NoContent(http.StatusNotModified)
		}
	}
	ctx := c.Request().Context()
	held := budget.Of(ctx).Send(ctx, len(body))
	if !held {
		header.Del("ETag")
		return Busy(c)
	}
	return c.Blob(http.StatusOK, contentType, body)
}
