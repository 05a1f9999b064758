package lexicon

import (
	"strconv"
	"strings"
	"time"

	"endorsed/internal/base/jsontree"
)

// A leniency is a way in which an app takes more for a property than its lexicon
// allows. It changes which values pass, and never the type that they are cleaned to.
type leniency string

const (
	anyText      leniency = "text"    // the format is not checked
	browserURL   leniency = "url"     // a scheme is enough, so there may be spaces
	browserTime  leniency = "time"    // the commoner forms that JavaScript's Date reads
	primaryAlone leniency = "primary" // an object needs only the property that it requires first
)

// salvage writes what a built-in document serves for a value that its field's type
// has refused, and fails if that is nothing. Unless it is served as it stands or
// as the same instant, the flaw is noted all the same.
func (c *cleaner) salvage(field *Field, v jsontree.Value, refusal error) error {
	if text, ok := field.lenientText(v); ok {
		c.quote(text)
		return nil
	}
	c.note("property", refusal)
	switch {
	case field.Type.Allowlist:
		c.write("[]")
	case field.fallback != nil:
		c.quote(*field.fallback)
	case field.lenient == primaryAlone && c.bareString(v.Get(field.Type.primary), field.Type) == nil:
	default:
		return refusal
	}
	return nil
}

func (f *Field) lenientText(v jsontree.Value) (text string, ok bool) {
	if f.lenient == "" || f.Type.Kind != String {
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
	return text, ok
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
