package lexicon

import (
	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/normalize"
)

// formats holds the check of each string format that is enforced.
var formats = map[string]func(string) bool{
	"at-identifier": parses(syntax.ParseAtIdentifier),
	"at-uri":        parses(syntax.ParseATURI),
	"cid":           isCID,
	"datetime":      isDatetime,
	"did":           parses(syntax.ParseDID),
	"handle":        parses(syntax.ParseHandle),
	"nsid":          parses(syntax.ParseNSID),
	"uri":           parses(syntax.ParseURI),
}

func parses[T any](parse func(string) (T, error)) func(string) bool {
	return func(text string) bool {
		_, err := parse(text)
		return err == nil
	}
}

func isDatetime(text string) bool {
	_, ok := normalize.Time(text)
	return ok
}

var isCID = parses(syntax.ParseCID)
