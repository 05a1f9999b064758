package lexicon

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/clipperhouse/uax29/v2/graphemes"

	"endorsed/internal/base/lru"
	"endorsed/normalize"
)

// constraints are what a lexicon asks of a value, beyond its type and format.
type constraints struct {
	// Enum has the text of each value that a scalar may have, or is nil. A const is an enum of one.
	Enum []string
	limits
}

// limits are the constraints that say how much, rather than what.
type limits struct {
	// Size is an integer's value, the items of an array, or the bytes of anything else.
	Size      span
	Graphemes span
	Accept    []string // a blob's media types, in which * stands for anything
}

// A span has the bounds of a number. Either may be nil.
type span struct{ Min, Max *bound }

// A bound is also the error of breaking it.
type bound struct {
	Keyword string
	Limit   int64
}

func (b *bound) Error() string { return fmt.Sprintf("breaks the %s of %d", b.Keyword, b.Limit) }

func (s span) check(n int64) error {
	switch {
	case s.Min != nil && n < s.Min.Limit:
		return s.Min
	case s.Max != nil && n > s.Max.Limit:
		return s.Max
	}
	return nil
}

func (c *constraints) checkEnum(text string) error {
	if c.Enum == nil || slices.Contains(c.Enum, text) {
		return nil
	}
	return brokenRule(func() string { return "must be " + strings.Join(c.Enum, " or ") })
}

// checkGraphemes counts only if it must, since most text has fewer bytes or characters than it may have graphemes.
func (l *limits) checkGraphemes(text string) error {
	fewest, most := l.Graphemes.Min, l.Graphemes.Max
	if fewest == nil && (most == nil || int64(len(text)) <= most.Limit || int64(utf8.RuneCountInString(text)) <= most.Limit) {
		return nil
	}
	count := int64(0)
	for each := graphemes.FromString(text); each.Next(); {
		count++
	}
	return l.Graphemes.check(count)
}

func (l *limits) checkAccept(mimeType string) error {
	essence, _, _ := strings.Cut(mimeType, ";")
	accepts := func(pattern string) bool {
		matched, _ := path.Match(strings.ToLower(pattern), strings.ToLower(strings.TrimSpace(essence)))
		return matched || pattern == mimeType
	}
	if l.Accept == nil || slices.ContainsFunc(l.Accept, accepts) {
		return nil
	}
	return brokenRule(func() string { return "must have the media type " + strings.Join(l.Accept, " or ") })
}

// formats has the check of each string format.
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
	return len(text) <= maxBytes && rest != "" && isScheme(scheme) && !strings.ContainsFunc(rest, isSpaceOrControl)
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

// Indigo's patterns take 9 µs for an AT URI and 1 µs for a CID, which for the strongRefs in records comes to a
// sixth of a cold start. These shortcuts accept the usual forms at once, and leave any other text to indigo.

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

func isPlain(text string) bool {
	return strings.TrimLeft(text, "0123456789abcdefghijklmnopqrstuvwxyz") == ""
}
