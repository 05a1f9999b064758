// Package normalize reduces what people write to the keys that it is indexed
// under: endorsement subjects, URLs, datetimes and search terms. Two spellings of one
// thing give one key. Every function is safe for concurrent use.
package normalize

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"
)

const maxSubjectBytes = 2048

// Subject returns the key under which at.fund counts endorsements of raw: a DID
// as written, the lower-case host of a URL as a browser parses it, or a bare
// hostname in lower case and without its last dot.
//
// Normalize once only: a URL's host keeps a last dot that a second pass would
// remove. The result may share memory with raw.
func Subject(raw string) (string, error) {
	if len(raw) > maxSubjectBytes {
		return "", fmt.Errorf("subject is longer than %d bytes", maxSubjectBytes)
	}
	if !utf8.ValidString(raw) {
		return "", errors.New("subject is not valid UTF-8")
	}
	subject := strings.TrimFunc(raw, isJavaScriptSpace)
	switch {
	case strings.HasPrefix(subject, "did:"):
		return subject, nil
	case strings.Contains(subject, "://"):
		return hostOf(subject)
	}
	host := strings.TrimSuffix(lower(subject), ".")
	if host == "" {
		return "", errors.New("subject is empty")
	}
	if i := strings.IndexAny(host, "/: "); i >= 0 {
		return "", fmt.Errorf("subject is neither a DID nor a URL, and a hostname cannot contain %q", host[i])
	}
	return host, nil
}

// isJavaScriptSpace differs from Unicode's white space in two characters.
func isJavaScriptSpace(r rune) bool {
	const nextLine, byteOrderMark = '\u0085', '\ufeff'
	return r == byteOrderMark || r != nextLine && unicode.IsSpace(r)
}

// lower is JavaScript's toLowerCase, which knows the dotted İ and the final sigma.
func lower(text string) string {
	if isASCII(text) {
		return strings.ToLower(text)
	}
	return cases.Lower(language.Und).String(text)
}

func isASCII(text string) bool {
	for i := range len(text) {
		if text[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}
