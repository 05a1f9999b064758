package normalize

import "testing"

func TestTheSpellingsOfAURLAreOne(t *testing.T) {
	for want, spellings := range map[string][]string{
		"https://fern.example/":          {"https://fern.example", "HTTPS://Fern.Example:443", "https://fern.example:/", "https://fern.example/a/..", "https://%46ern.example/./"},
		"http://fern.example/?q#f":       {"http://fern.example:80?q#f"},
		"https://fern.example/a/~b%2F":   {"https://fern.example/a/c/../%7eb%2f", "https://fern.example/a/c/%2e%2e/~b%2F"},
		"https://fern.example/é/%C3%A9":  {"https://fern.example/./é/%c3%a9"},
		"https://Ana@[::1]/?a/../b":      {"https://Ana@[::1]:443?a/../b"},
		"http://fern.example:443/":       {"http://fern.example:443"},
		"https://fern.example/Guide":     nil,
		"https://fern.example/guide/":    nil,
		"https://fern.example/.well/%zz": nil,
		"https://Fern.example is down":   nil,
		"at://did:web:Fern.example":      nil,
		"hello":                          nil,
		"https://":                       nil,
	} {
		for _, spelling := range append(spellings, want) {
			if got := URL(spelling); got != want {
				t.Errorf("URL(%q) = %q, want %q", spelling, got, want)
			}
		}
	}
}
