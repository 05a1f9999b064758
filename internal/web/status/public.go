package status

import "regexp"

// The ways in which Go's network errors, and Redis's own, name a machine.
var addresses = []struct {
	pattern *regexp.Regexp
	instead string
}{
	{regexp.MustCompile(`\b(dial|read|write) (tcp|udp|unix)[46]?( \S+)?: `), ""},
	{regexp.MustCompile(`\blookup \S+( on \S+)?: `), ""},
	{regexp.MustCompile(`x509: (certificate is (not )?valid for|cannot validate certificate for) .*`), "the certificate is for another host"},
	{regexp.MustCompile(`(\[\S+\]|[\w.:-]+):\d{1,5}\b`), "[address]"},
}

// WithoutAddresses keeps the cause in an error's text, and drops where the
// store is. Anyone may read a report; the log has the whole error.
func WithoutAddresses(text string) string {
	for _, a := range addresses {
		text = a.pattern.ReplaceAllLiteralString(text, a.instead)
	}
	return text
}
