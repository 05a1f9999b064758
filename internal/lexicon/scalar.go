package lexicon

import (
	"cmp"
	"errors"
	"strconv"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"endorsed/internal/base/jsontree"
)

var (
	errNotString  = errors.New("is not a string")
	errNotInteger = errors.New("is not an integer")
	errNotBoolean = errors.New("is not a boolean")
)

func (c *cleaner) text(t *Type, v jsontree.Value) error {
	if !v.IsString() {
		return errNotString
	}
	written := v.Str()
	text := unquote(v.Raw, written)
	if valid := formats[t.Format]; valid != nil && !valid(text) {
		return brokenRule(func() string { return "is not a valid " + t.Format })
	}
	if len(text)+len(`""`) == len(v.Raw) && text == written && jsontree.IsPlain(text) { // nothing was escaped or replaced
		c.write(v.Raw)
	} else {
		c.quote(text)
	}
	return cmp.Or(t.checkEnum(text), t.Size.check(int64(len(text))), t.checkGraphemes(text))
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

func (c *cleaner) integer(t *Type, v jsontree.Value) error {
	n, err := strconv.ParseInt(v.Raw, 10, 64)
	if err != nil {
		return errNotInteger
	}
	text := strconv.FormatInt(n, 10)
	c.write(text)
	return cmp.Or(t.checkEnum(text), t.Size.check(n))
}

func (c *cleaner) boolean(t *Type, v jsontree.Value) error {
	if !v.IsBool() {
		return errNotBoolean
	}
	text := strconv.FormatBool(v.Result().Bool())
	c.write(text)
	return t.checkEnum(text)
}
