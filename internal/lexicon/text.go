package lexicon

import (
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/clipperhouse/uax29/v2/graphemes"
	"github.com/go-json-experiment/json/jsontext"

	"endorsed/internal/base/jsontree"
)

var errNotString = errors.New("is not a string")

func (c *cleaner) text(t *Type, v jsontree.Value) error {
	switch {
	case !v.IsString() && t.ID != "":
		return brokenRule(func() string { return "refers to " + t.ID + ", which is not among the lexicons" })
	case !v.IsString():
		return errNotString
	}
	written := v.Str()
	whole := unquote(v.Raw, written)
	text := shorten(whole, t.MaxLength, t.MaxGraphemes)
	if valid := formats[t.Format]; valid != nil {
		if len(text) < len(whole) { // a part of an identifier names something else
			return brokenRule(func() string { return t.limitBrokenBy(whole) })
		}
		if !valid(text) {
			return brokenRule(func() string { return "is not a valid " + t.Format })
		}
	}
	if len(text)+len(`""`) == len(v.Raw) && text == written { // nothing was escaped, replaced or cut
		c.write(v.Raw)
	} else {
		c.quote(text)
	}
	return nil
}

func (t *Type) limitBrokenBy(text string) string {
	if t.MaxLength != 0 && len(text) > t.MaxLength {
		return fmt.Sprintf("is longer than %d bytes", t.MaxLength)
	}
	return fmt.Sprintf("is longer than %d graphemes", t.MaxGraphemes)
}

// unquote corrects gjson's reading of a JSON string, with U+FFFD for what is not Unicode.
func unquote(raw, read string) string {
	if len(raw) == len(read)+len(`""`) && utf8.ValidString(read) {
		return read
	}
	// gjson would lose the character after a lone surrogate. The error only reports a replacement.
	text, _ := jsontext.AppendUnquote(nil, raw)
	return string(text)
}

func (c *cleaner) quote(text string) {
	c.out, _ = jsontext.AppendQuote(c.out, text) // the error only reports a replacement
}

// shorten keeps the whole graphemes that fit both limits. Zero is no limit.
func shorten(text string, maxBytes, maxGraphemes int) string {
	if maxBytes == 0 {
		maxBytes = len(text)
	}
	if maxGraphemes == 0 {
		maxGraphemes = len(text)
	}
	if len(text) <= maxBytes && (len(text) <= maxGraphemes || utf8.RuneCountInString(text) <= maxGraphemes) {
		return text
	}
	end := 0
	for each := graphemes.FromString(text); maxGraphemes > 0 && each.Next() && each.End() <= maxBytes; maxGraphemes-- {
		end = each.End()
	}
	return text[:end]
}
