package record

import (
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/tidwall/gjson"

	"endorsed/internal/lexicon"
	"endorsed/normalize"
)

const (
	// maxRedacted is in bytes. It has room for about ten strongRefs.
	maxRedacted = 2048
	redactDepth = 8
)

// Redact returns all that may still be told of a deleted record, as JSON: its $type, and the
// references and times in its body. A reader needs those to undo what the record joined, and
// its author has withdrawn the rest.
//
// A value counts by what it is, since an app's lexicon may declare a DID as any text. A property
// counts only if the lexicon has its name somewhere, or names could carry text. One that does
// not fit is left out whole. Redacting twice changes nothing.
func (c *Collection) Redact(body string) string {
	if !strings.HasPrefix(body, "{") {
		return ""
	}
	redacted := `{"$type":"` + string(c.NSID) + `"`
	gjson.Parse(body).ForEach(func(name, value gjson.Result) bool {
		kept := c.keepProperty(name, value, redactDepth)
		if kept != "" && len(redacted)+len(kept)+len(",}") <= maxRedacted {
			redacted += "," + kept
		}
		return true
	})
	return redacted + "}"
}

func (c *Collection) keepProperty(name, value gjson.Result, depth int) string {
	if !c.properties[name.Str] {
		return ""
	}
	if kept := c.keep(value, depth); kept != "" {
		return name.Raw + ":" + kept
	}
	return ""
}

// keep returns the references and times in a value, or "" if it has none. It stops once they are too many.
func (c *Collection) keep(value gjson.Result, depth int) string {
	if value.Type == gjson.String && isReferenceOrTime(value.Str) {
		return value.Raw
	}
	if value.Type != gjson.JSON || depth == 0 {
		return ""
	}
	var parts []string
	size, isRef := 0, value.IsObject() && isATURI(value.Get("uri").Str)
	value.ForEach(func(name, part gjson.Result) bool {
		var kept string
		switch {
		case value.IsArray():
			kept = c.keep(part, depth-1)
		case isRef && name.Str == "cid" && lexicon.IsCID(part.Str):
			kept = `"cid":` + part.Raw
		default:
			kept = c.keepProperty(name, part, depth-1)
		}
		if kept != "" {
			parts, size = append(parts, kept), size+len(kept)
		}
		return size <= maxRedacted
	})
	switch {
	case parts == nil:
		return ""
	case value.IsArray():
		return "[" + strings.Join(parts, ",") + "]"
	}
	return "{" + strings.Join(parts, ",") + "}"
}

func isReferenceOrTime(text string) bool {
	if strings.HasPrefix(text, "did:") {
		_, err := syntax.ParseDID(text)
		return err == nil
	}
	_, isTime := normalize.Time(text)
	return isTime || isATURI(text)
}

func isATURI(text string) bool { return strings.HasPrefix(text, scheme) && lexicon.IsATURI(text) }
