package lexicon

import (
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"endorsed/internal/base/jsontree"
)

// A leniency is a way in which an app takes more for a property than its lexicon
// allows. It changes which values pass, and never the type that they are cleaned to.
type leniency string

const (
	inCharacters leniency = "characters" // maxLength counts characters, less the space around them
	anyText      leniency = "text"       // the format is not checked
	browserURL   leniency = "url"        // a scheme is enough, so there may be spaces
	browserTime  leniency = "time"       // the commoner forms that JavaScript's Date reads
	primaryAlone leniency = "primary"    // an object needs only the property that it requires first
)

// property writes the value of a field, or else the field's fallback.
func (c *cleaner) property(field *Field, v jsontree.Value, depth int) error {
	mark := len(c.out)
	if field.lenient == inCharacters && field.Type.Kind == String && v.IsString() {
		c.quote(shortenToCharacters(unquote(v.Raw, v.Str()), field.Type.MaxLength))
		return nil
	}
	err := c.value(field.Type, v, depth)
	if err == nil {
		return nil
	}
	c.out = c.out[:mark]
	if field.lenient == primaryAlone && v.IsObject() {
		wrapErr := c.bareString(v.Get(field.Type.primary), field.Type)
		if wrapErr != nil {
			return err
		}
		return nil
	}
	text, ok := field.salvage(v)
	if !ok {
		return err
	}
	c.quote(text)
	return nil
}

// salvage returns the text to serve for a value that the field's type has refused.
func (f *Field) salvage(v jsontree.Value) (text string, ok bool) {
	if f.Type.Kind != String {
		return "", false
	}
	if v.IsString() {
		text = unquote(v.Raw, v.Str())
	}
	switch f.lenient {
	case anyText:
		ok = v.IsString()
	case browserURL:
		scheme, _, found := strings.Cut(strings.TrimFunc(text, isSpaceOrControl), ":")
		ok = found && isScheme(scheme)
	case browserTime:
		text, ok = looseTime(text, v.Raw)
	}
	if !ok && f.fallback != nil {
		return *f.fallback, true
	}
	return text, ok
}

func shortenToCharacters(text string, limit int) string {
	trimmed, maxBytes := strings.TrimFunc(text, unicode.IsSpace), utf8.UTFMax*limit
	if limit == 0 || len(text) <= maxBytes && utf8.RuneCountInString(trimmed) <= limit {
		return text
	}
	return shorten(trimmed, maxBytes, limit)
}

var looseLayouts = []string{
	time.DateOnly, time.DateTime, "2006-01-02 15:04:05Z07:00", "2006-01-02T15:04", "2006-01-02T15:04Z07:00",
	"Mon, 02 Jan 2006 15:04:05 GMT", time.RFC1123Z,
}

// looseTime rewrites as a datetime some text, or JSON that counts milliseconds. A time with no zone is in UTC.
func looseTime(text, raw string) (datetime string, ok bool) {
	millis, err := strconv.ParseInt(raw, 10, 64)
	at := time.UnixMilli(millis)
	for i := 0; err != nil && i < len(looseLayouts); i++ {
		at, err = time.Parse(looseLayouts[i], text)
	}
	datetime = at.UTC().Format(time.RFC3339Nano)
	return datetime, err == nil && isDatetime(datetime)
}
