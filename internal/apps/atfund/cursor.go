package atfund

import (
	"encoding/base64"
	"net/http"

	"github.com/go-json-experiment/json"

	"endorsed/internal/web/reply"
)

// A cursor is the rank of a page's last row. It holds nothing of the process that made it.
type cursor struct {
	rank
	// List is the last part of the route's path.
	List string `json:"list"`
	// Merged is the digest of a merger, or empty without one.
	Merged string `json:"merged,omitzero"`
}

func (c cursor) String() string {
	text, _ := json.Marshal(c, reply.Encoding) // strings and a number cannot fail
	return base64.RawURLEncoding.EncodeToString(text)
}

func decodeCursor(text string) (c cursor, valid bool) {
	decoded, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || len(decoded) == 0 {
		return c, false
	}
	err = json.Unmarshal(decoded, &c, json.RejectUnknownMembers(true))
	return c, err == nil && c.Score > 0 && c.Subject != ""
}

// parseCursor gives the zero cursor for the first page.
func parseCursor(text, list string, merge bool) (cursor, error) {
	if text == "" {
		return cursor{}, nil
	}
	c, valid := decodeCursor(text)
	if !valid || c.List != list || merge != (c.Merged != "") {
		return c, foreignCursor(text)
	}
	return c, nil
}

// errRegrouped refuses a later page on which a row could be missed or repeated.
var errRegrouped = reply.Problem(http.StatusConflict, "other hostnames are merged now than on the page before; start again without a cursor")
