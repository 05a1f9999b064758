package record

import (
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// Matching returns those of nsids that a pattern names. A pattern is an NSID, or
// a prefix and a star: "com.example.*".
func Matching(pattern string, nsids []syntax.NSID) []syntax.NSID {
	prefix, wild := strings.CutSuffix(strings.TrimSpace(pattern), "*")
	var matched []syntax.NSID
	for _, nsid := range nsids {
		if string(nsid) == prefix || wild && strings.HasPrefix(string(nsid), prefix) {
			matched = append(matched, nsid)
		}
	}
	return matched
}
