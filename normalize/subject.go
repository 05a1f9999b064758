// Package normalize reduces what people write to the keys that it is indexed under:
// endorsement subjects, URLs, datetimes and search terms. Two spellings of one thing give one
// key. Subject names public Redis keys, so its results must never change. Every function is safe
// for concurrent use.
package normalize

import (
	"encoding/hex"
	"errors"
	"fmt"
	neturl "net/url"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	urlerrors "github.com/nlnwa/whatwg-url/errors"
	"github.com/nlnwa/whatwg-url/url"
	"golang.org/x/net/idna"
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

// hostOf is the hostname of JavaScript's URL, in lower case.
func hostOf(link string) (string, error) {
	parsed, err := urlParser.Parse(link)
	if urlerrors.Type(err) == urlerrors.DomainInvalidCodePoint { // would quote refusedHost
		return "", errors.New("subject is not a valid URL: its host is malformed")
	}
	if err != nil { // its own text would repeat the whole URL
		return "", fmt.Errorf("subject is not a valid URL: %s", urlerrors.Type(err))
	}
	if parsed.Hostname() == "" {
		return "", errors.New("subject is a URL without a host")
	}
	return strings.ToLower(parsed.Hostname()), nil
}

const (
	refusedHost = "^"
	sealMark    = ".sealed"
)

var (
	urlParser    = url.NewParser(url.WithPreParseHostFunc(prepareHost), url.WithPostParseHostFunc(unseal))
	browserIDNA  = idna.New(idna.MapForLookup(), idna.BidiRule(), idna.StrictDomainName(false), idna.CheckHyphens(false))
	endsInNumber = regexp.MustCompile(`(^|\.)([0-9]+|0x[0-9a-f]*)\.?$`)
)

// prepareHost settles the hosts on which the parser departs from the URL standard:
// it takes "[[::1]" and "+1" for addresses, and refuses "a_b.bücher.example". A
// domain is checked here, and passes through the parser sealed in hex.
func prepareHost(link *url.Url, host string) string {
	switch {
	case strings.HasPrefix(host, "[[") || strings.HasSuffix(host, "]]"):
		return refusedHost
	case host == "" || host[0] == '[' || !link.IsSpecialScheme():
		return host
	}
	decoded, err := neturl.PathUnescape(host)
	if err != nil || !utf8.ValidString(decoded) {
		return refusedHost
	}
	domain, err := browserIDNA.ToASCII(decoded)
	switch {
	case err != nil || domain == "" || strings.ContainsFunc(domain, isForbidden):
		return refusedHost
	case !endsInNumber.MatchString(domain):
		return hex.EncodeToString([]byte(domain)) + sealMark
	case strings.ContainsAny(domain, "+-"):
		return refusedHost
	}
	return domain
}

func unseal(_ *url.Url, host string) string {
	domain, _ := hex.DecodeString(strings.TrimSuffix(host, sealMark)) // every domain was sealed
	return string(domain)
}

func isForbidden(r rune) bool { return url.ForbiddenDomainCodePoint.Test(uint(r)) }
