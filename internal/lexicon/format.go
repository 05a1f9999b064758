package lexicon

import (
	"regexp"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/base/lru"
	"endorsed/normalize"
)

// formats holds the check of each string format that is enforced.
var formats = map[string]func(string) bool{
	"at-identifier": parses(syntax.ParseAtIdentifier),
	"at-uri":        isATURI,
	"cid":           isCID,
	"datetime":      isDatetime,
	"did":           parses(syntax.ParseDID),
	"handle":        parses(syntax.ParseHandle),
	"nsid":          parses(syntax.ParseNSID),
	"uri":           isURI,
}

func parses[T any](parse func(string) (T, error)) func(string) bool {
	return func(text string) bool {
		_, err := parse(text)
		return err == nil
	}
}

// uriPattern is wider than indigo's, which refuses "s3:" and any letter beyond ASCII.
var uriPattern = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]*:[^\pZ\p{Cc}]+$`)

func isURI(text string) bool {
	const maxBytes = 8192
	return len(text) <= maxBytes && uriPattern.MatchString(text)
}

func isDatetime(text string) bool {
	_, ok := normalize.Time(text)
	return ok
}

// The patterns behind the next two take microseconds, and most records hold a
// strongRef. Each accepts the usual form at once and leaves the rest to indigo.

func isCID(text string) bool {
	const usualLength = 59
	return len(text) == usualLength && text[0] == 'b' && isPlain(text) || parses(syntax.ParseCID)(text)
}

func isATURI(text string) bool {
	const tidLength = 13
	path, hasScheme := strings.CutPrefix(text, "at://")
	did, path, _ := strings.Cut(path, "/")
	collection, key, _ := strings.Cut(path, "/")
	return hasScheme && len(key) == tidLength && isPlain(key) && parses(syntax.ParseDID)(did) && isCollection(collection) ||
		parses(syntax.ParseATURI)(text)
}

// collections remembers a few valid NSIDs.
var collections = lru.New[string, bool](256)

func isCollection(text string) bool {
	if valid, _ := collections.Peek(text); valid {
		return true
	}
	if _, err := syntax.ParseNSID(text); err != nil {
		return false
	}
	collections.Add(strings.Clone(text), true, 1)
	return true
}

func isPlain(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') })
}
