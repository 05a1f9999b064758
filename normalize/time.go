package normalize

import (
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// Time reads a record's datetime as Unix microseconds. One that lacks a zone is
// taken as UTC.
func Time(text string) (micros int64, ok bool) {
	// time.Parse alone would also take a one-digit hour and a fraction of any length.
	if len(text) > 13 && text[13] == ':' && len(text) <= len(time.RFC3339Nano) {
		if parsed, err := time.Parse(time.RFC3339Nano, text); err == nil {
			return parsed.UnixMicro(), true
		}
	}
	lenient, err := syntax.ParseDatetimeLenient(text)
	if err != nil {
		return 0, false
	}
	return lenient.Time().UnixMicro(), true
}
