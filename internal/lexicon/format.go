package lexicon

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/base/lru"
	"endorsed/normalize"
)

// formats holds the check of each string format.
var formats = map[string]func(string) bool{
	"at-identifier": parses(syntax.ParseAtIdentifier),
	"at-uri":        IsATURI,
	"cid":           IsCID,
	"datetime":      isDatetime,
	"did":           parses(syntax.ParseDID),
	"handle":        parses(syntax.ParseHandle),
	"language":      isLanguage,
	"nsid":          parses(syntax.ParseNSID),
	"record-key":    parses(syntax.ParseRecordKey),
	"tid":           parses(syntax.ParseTID),
	"uri":           IsURI,
}

func parses[T any](parse func(string) (T, error)) func(string) bool {
	return func(text string) bool {
		_, err := parse(text)
		return err == nil
	}
}

// IsURI is wider than indigo's check, which refuses "s3:" and any letter beyond ASCII.
func IsURI(text string) bool {
	const maxBytes = 8192
	scheme, rest, _ := strings.Cut(text, ":")
	return len(text) <= maxBytes && isScheme(scheme) && rest != "" && !strings.ContainsFunc(rest, isSpaceOrControl)
}

func isScheme(text string) bool {
	for i, r := range text {
		letter := r < utf8.RuneSelf && unicode.IsLetter(r)
		if !letter && (i == 0 || !strings.ContainsRune("0123456789+.-", r)) {
			return false
		}
	}
	return text != ""
}

func isSpaceOrControl(r rune) bool {
	return r <= ' ' || r > '~' && unicode.In(r, unicode.Z, unicode.Cc)
}

// isLanguage also takes a tag for private use, which indigo's check refuses. It has the form of an i- tag.
func isLanguage(text string) bool {
	if first, rest, _ := strings.Cut(text, "-"); strings.EqualFold(first, "x") {
		text = "i-" + rest
	}
	return parses(syntax.ParseLanguage)(text)
}

func isDatetime(text string) bool {
	_, ok := normalize.Time(text)
	return ok
}

// The patterns behind the next two take microseconds, and most records hold a
// strongRef. Each accepts the usual form at once and leaves the rest to indigo.

// IsCID reports whether a text has the syntax of a CID.
func IsCID(text string) bool {
	const usualLength = 59
	return len(text) == usualLength && text[0] == 'b' && isPlain(text) || parses(syntax.ParseCID)(text)
}

// IsATURI reports whether a text has the syntax of an AT-URI.
func IsATURI(text string) bool { return IsUsualRecordURI(text) || parses(syntax.ParseATURI)(text) }

// IsUsualRecordURI reports true for most valid URIs of records in the repo of a DID, and for no other text.
func IsUsualRecordURI(text string) bool {
	const maxKeyBytes = 512
	path, hasScheme := strings.CutPrefix(text, "at://")
	did, path, _ := strings.Cut(path, "/")
	collection, key, _ := strings.Cut(path, "/")
	usualKey := key != "" && len(key) <= maxKeyBytes && isPlain(key)
	return hasScheme && usualKey && parses(syntax.ParseDID)(did) && isCollection(collection)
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

// plain is a table because a branch on a hash's characters cannot be predicted.
var plain = func() (table [256]bool) {
	for _, r := range "0123456789abcdefghijklmnopqrstuvwxyz" {
		table[r] = true
	}
	return table
}()

func isPlain(text string) bool {
	for i := range len(text) {
		if !plain[text[i]] {
			return false
		}
	}
	return true
}
