package normalize

import (
	"encoding/hex"
	"errors"
	"fmt"
	neturl "net/url"
	"regexp"
	"strings"
	"unicode/utf8"

	urlerrors "github.com/nlnwa/whatwg-url/errors"
	"github.com/nlnwa/whatwg-url/url"
	"golang.org/x/net/idna"
)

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
