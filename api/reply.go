package api

import (
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"log/slog"
	"net/http"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/labstack/echo/v4"
	"github.com/tidwall/gjson"
)

// A stranger's text may not be UTF-8, and must not fail a reply.
var encoding = json.JoinOptions(jsontext.AllowInvalidUTF8(true), json.Deterministic(true))

func problem(status int, format string, args ...any) error {
	return echo.NewHTTPError(status, fmt.Sprintf(format, args...))
}

func badRequest(format string, args ...any) error {
	return problem(http.StatusBadRequest, format, args...)
}

// writeError gives every failure the XRPC shape: a name and a sentence.
func writeError(err error, c echo.Context) {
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
	}{strings.ReplaceAll(http.StatusText(failure.Code), " ", ""), fmt.Sprint(failure.Message)}, encoding)
	_ = c.JSONBlob(failure.Code, append(body, '\n'))
}

func reply[T any](c echo.Context, value T) error {
	body, err := json.Marshal(value, encoding)
	if err != nil {
		return err
	}
	return tagged(c, echo.MIMEApplicationJSON, append(body, '\n'))
}

// tagged sends a body under an ETag of its content, so every replica gives the same one.
func tagged(c echo.Context, contentType string, body []byte) error {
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
	return c.Blob(http.StatusOK, contentType, body)
}

// listLimits has the most items that each list in a body may hold.
type listLimits map[string]int64

// readJSON decodes the request's body, and refuses a misspelled member instead of ignoring it.
func readJSON[T any](c echo.Context, into *T, limits listLimits) error {
	body, err := io.ReadAll(http.MaxBytesReader(c.Response().Writer, c.Request().Body, maxBodyBytes))
	// Count first: decoded, a list of empty items takes fifty times its size.
	for name, limit := range limits {
		if items := gjson.GetBytes(body, name+".#").Int(); items > limit && err == nil {
			return badRequest("%s has %d items; the limit is %d", name, items, limit)
		}
	}
	if err == nil {
		err = json.Unmarshal(body, into, json.RejectUnknownMembers(true))
	}
	var tooLarge *http.MaxBytesError
	var misfit *json.SemanticError
	switch {
	case err == nil:
		return nil
	case errors.As(err, &tooLarge):
		return problem(http.StatusRequestEntityTooLarge, "the body is over %d bytes", maxBodyBytes)
	case errors.Is(err, json.ErrUnknownName) && errors.As(err, &misfit):
		return badRequest("the body has an unknown member %.100q", misfit.JSONPointer)
	case errors.As(err, &misfit):
		return badRequest("the body has the wrong type of value at %.100q", misfit.JSONPointer)
	}
	return badRequest("the body is not valid JSON: %.200v", err)
}

// The sizes of a page.
const (
	defaultLimit = 100
	maxLimit     = 1000
)

func limitParam(c echo.Context) (int, error) {
	text := c.QueryParam("limit")
	if text == "" {
		return defaultLimit, nil
	}
	limit, err := strconv.Atoi(text)
	if err != nil || limit < 1 || limit > maxLimit {
		return 0, badRequest("limit %.20q is not a number from 1 to %d", text, maxLimit)
	}
	return limit, nil
}

func boolParam(c echo.Context, name string) (bool, error) {
	text := c.QueryParam(name)
	value, err := strconv.ParseBool(text)
	if err != nil && text != "" {
		return false, badRequest("%s %.20q is neither true nor false", name, text)
	}
	return value, nil
}
