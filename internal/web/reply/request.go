package reply

import (
	"errors"
	"net/http"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/labstack/echo/v4"
	"github.com/tidwall/gjson"

	"endorsed/internal/base/fair"
)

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
