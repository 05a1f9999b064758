package normalize

import (
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// Time reads a record's datetime as Unix microseconds. One that lacks a zone is
// taken as UTC.
func Time(text string) (micros int64, ok bool) {
	// Go takes a comma before the fraction and a zone a day away. JavaScript takes neither.
	// Most other text begins with a letter, and is spared indigo's patterns.
	if text == "" || text[0] > '9' || strings.Contains(text, ",") {
		return 0, false
	}
	// The usual form takes a third of indigo's time, and a filter may read one for each row.
	// time.Parse alone would also take a one-digit hour and a fraction of any length.
	utc := strings.HasSuffix(text, "Z") || strings.HasSuffix(text, "+00:00")
	if utc && len(text) > 13 && text[13] == ':' && len(text) <= len(time.RFC3339Nano) {
		if parsed, err := time.Parse(time.RFC3339Nano, text); err == nil {
			return parsed.UnixMicro(), true
		}
	}
	lenient, err := syntax.ParseDatetimeLenient(text)
	if err != nil {
		return 0, false
	}
	parsed := lenient.Time()
	if _, zone := parsed.Zone(); max(zone, -zone) >= 24*60*60 {
		return 0, false
	}
	return parsed.UnixMicro(), true
}

// Timestamp writes Unix microseconds in UTC. It has a fixed width, so that it sorts as text.
func Timestamp(micros int64) string {
	return time.UnixMicro(micros).UTC().Format("2006-01-02T15:04:05.000000Z")
}
