package normalize

import (
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"
)

func TestTheSpellingsOfAURLAreOne(t *testing.T) {
	for want, spellings := range map[string][]string{
		"https://fern.example/":          {"https://fern.example", "HTTPS://Fern.Example:443", "https://fern.example:/", "https://fern.example/a/..", "https://%46ern.example/./"},
		"http://fern.example/?q#f":       {"http://fern.example:80?q#f"},
		"https://fern.example/a/~b%2F":   {"https://fern.example/a/c/../%7eb%2f", "https://fern.example/a/c/%2e%2e/~b%2F"},
		"https://fern.example/é/%C3%A9":  {"https://fern.example/./é/%c3%a9"},
		"https://Ana@[::1]/?a/../b":      {"https://Ana@[::1]:443?a/../b"},
		"http://fern.example:443/":       {"http://fern.example:443"},
		"https://fern.example/a//b/%4":   {"https://fern.example/a//./b/%4", "https://fern.example/a///../b/%4"},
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

func TestAURLsPathIsResolvedAsNetURLDoes(t *testing.T) {
	random, segments := rand.New(rand.NewPCG(1, 1)), []string{"/a", "/b.", "/.c", "/.", "/..", "/%2e", "/%2E%2e", "/%61"}
	for range 2000 {
		path := ""
		for range 1 + random.IntN(6) {
			path += segments[random.IntN(len(segments))]
		}
		plain, _ := url.PathUnescape(path)
		want := (&url.URL{Scheme: "http", Host: "fern.example"}).ResolveReference(&url.URL{Path: plain}).String()
		if got := URL("http://fern.example" + path); got != want {
			t.Errorf("URL of %q = %q, want %q", path, got, want)
		}
	}
}

func BenchmarkURL(b *testing.B) {
	for name, path := range map[string]string{
		"plain":   strings.Repeat("abc", 70),
		"escapes": strings.Repeat("%E3", 70),
		"dots":    strings.Repeat("a", 450_000) + strings.Repeat("/b/..", 90_000),
	} {
		b.Run(name, func(b *testing.B) {
			text := "https://fern.example/" + path
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				URL(text)
			}
		})
	}
}
