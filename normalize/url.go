package normalize

import (
	"cmp"
	"net/url"
	"regexp"
	"strings"
)

var defaultPorts = map[string]string{"http": ":80", "https": ":443"}

// URL returns the one spelling that RFC 3986, sections 6.2.2 and 6.2.3, gives to all the spellings of an
// http or https URL. Any other text is returned as it is. A path keeps its case and its last slash.
//
// net/url would rewrite more than that, and takes too long to run on each string of a record.
func URL(text string) string {
	if len(text) < len("http://") || text[0]|' ' != 'h' {
		return text
	}
	written, rest, _ := strings.Cut(text, "://")
	scheme := strings.ToLower(written)
	if defaultPorts[scheme] == "" || rest == "" || strings.ContainsAny(rest, " \t\r\n") {
		return text
	}
	authority, rest := cutBefore(plainEscapes(rest), "/?#")
	path, rest := cutBefore(rest, "?#")
	user := authority[:strings.LastIndexByte(authority, '@')+1]
	host := plainEscapes(strings.ToLower(authority[len(user):]))
	host = strings.TrimSuffix(strings.TrimSuffix(host, defaultPorts[scheme]), ":")
	return scheme + "://" + user + host + withoutDots(path) + rest
}

func cutBefore(text, anyOf string) (before, rest string) {
	if i := strings.IndexAny(text, anyOf); i >= 0 {
		return text[:i], text[i:]
	}
	return text, ""
}

var escape = regexp.MustCompile(`%[0-9A-Fa-f]{2}`)

// plainEscapes decodes the characters that need no escape, and writes the other escapes in upper case.
func plainEscapes(text string) string {
	if !strings.Contains(text, "%") {
		return text
	}
	return escape.ReplaceAllStringFunc(text, func(escaped string) string {
		if plain, _ := url.PathUnescape(escaped); url.QueryEscape(plain) == plain {
			return plain
		}
		return strings.ToUpper(escaped)
	})
}

// withoutDots resolves the segments "." and "..". An empty path is "/".
func withoutDots(path string) string {
	if path != "" && !strings.Contains(path, "/.") {
		return path
	}
	return new(url.URL).ResolveReference(&url.URL{Path: cmp.Or(path, "/")}).Path
}
