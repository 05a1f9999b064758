package normalize

import (
	"bytes"
	"cmp"
	"encoding/hex"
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

// plainEscapes decodes the characters that need no escape, and writes the other escapes in upper case.
func plainEscapes(text string) string {
	first, rest, found := strings.Cut(text, "%")
	if !found {
		return text
	}
	var plain strings.Builder
	plain.WriteString(first)
	for part := range strings.SplitSeq(rest, "%") {
		switch char, _ := hex.DecodeString(part[:min(len(part), 2)]); {
		case len(char) == 0:
			plain.WriteString("%" + part)
		case isUnreserved(char[0]):
			plain.WriteString(string(char) + part[2:])
		default:
			plain.WriteString("%" + strings.ToUpper(part[:2]) + part[2:])
		}
	}
	return plain.String()
}

func isUnreserved(c byte) bool {
	return 'a' <= c|' ' && c|' ' <= 'z' || '0' <= c && c <= '9' || c == '-' || c == '.' || c == '_' || c == '~'
}

// withoutDots resolves the segments "." and "..", which net/url does in quadratic time. An empty path is "/".
func withoutDots(path string) string {
	if !strings.Contains(path, "/.") {
		return cmp.Or(path, "/")
	}
	kept, last := make([]byte, 0, len(path)), ""
	for last = range strings.SplitSeq(path[1:], "/") {
		if last == ".." {
			kept = kept[:max(0, bytes.LastIndexByte(kept, '/'))]
		} else if last != "." {
			kept = append(append(kept, '/'), last...)
		}
	}
	if last == "." || last == ".." {
		kept = append(kept, '/')
	}
	return string(kept)
}
