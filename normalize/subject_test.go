package normalize

import (
	"bytes"
	"encoding/json"
	"os/exec"
	"strings"
	"testing"
	"unicode/utf8"
)

// An empty key means that the subject is refused.
var subjects = []struct{ raw, key string }{
	{"did:plc:abc", "did:plc:abc"},
	{" did:web:Example.COM. \n", "did:web:Example.COM."},
	{"did:", "did:"},
	{"DID:plc:abc", ""},
	{"", ""},
	{" \t\r\n", ""},
	{".", ""},
	{"Example.COM", "example.com"},
	{"example.com.", "example.com"},
	{"example.com..", "example.com."},
	{"example.com/path", ""},
	{"example.com:443", ""},
	{"two words", ""},
	{"tab\tinside", "tab\tinside"},
	{"\ufeff\u00a0\u2028\u3000example.com\u2003\v\f", "example.com"},
	{"\u0085example.com", "\u0085example.com"},
	{"\u200bexample.com", "\u200bexample.com"},
	{"BÜCHER.example", "bücher.example"},
	{"İSTANBUL.example", "i\u0307stanbul.example"},
	{"ΟΔΟΣ", "οδος"},
	{"ΟΔΟΣ.example", "οδοσ.example"},
	{"ΟΔΟΣ-1.example", "οδος-1.example"},
	{"HTTPS://WWW.Example.com:8443/A?b#c", "www.example.com"},
	{"https://example.com./", "example.com."},
	{"https://user:pass@example.com", "example.com"},
	{"https://a.example@b.example", "b.example"},
	{`https://a.example\@b.example`, "a.example"},
	{"https:////example.com", "example.com"},
	{"https://exa\tmp\nle.com", "example.com"},
	{"https://%65xample.com", "example.com"},
	{"https://under_score.example", "under_score.example"},
	{"https://BÜCHER.example", "xn--bcher-kva.example"},
	{"https://faß.example", "xn--fa-hia.example"},
	{"https://ｅｘａｍｐｌｅ。com", "example.com"},
	{"https://xn--a.example", ""},
	{"https://a_b.bücher.example", "a_b.xn--bcher-kva.example"},
	{"https://%ff.example", ""},
	{"https://%2541.example", ""},
	{"http://+1", "+1"},
	{"http://-1.2.3.4", ""},
	{"http://42949672954294967295256a", "42949672954294967295256a"},
	{"http://[[::1]", ""},
	{"at://[::1]]", ""},
	{"http://0x7f.1", "127.0.0.1"},
	{"http://2130706433", "127.0.0.1"},
	{"http://1.2.3.4.5", ""},
	{"http://example.1", ""},
	{"http://[0:0:0:0:0:0:0:1]:80", "[::1]"},
	{"http://[2001:DB8::1.2.3.4]", "[2001:db8::102:304]"},
	{"https://example.com:65536", ""},
	{"https://exa mple.com", ""},
	{"https://", ""},
	{"://example.com", ""},
	{"example.com/?next=https://other.example", ""},
	{"file:///etc/hosts", ""},
	{"file://localhost/a", ""},
	{"mailto:a://b", ""},
	{"git+ssh://git@Example.com/a", "example.com"},
	{"ipfs://BÜ", "b%c3%9c"},
	{"at://Alice.example/a.b.c/d", "alice.example"},
	{"at://did:plc:abc/a.b.c/d", ""},
}

func TestSubject(t *testing.T) {
	for _, c := range subjects {
		if key, err := Subject(c.raw); key != c.key || (err != nil) != (c.key == "") {
			t.Errorf("Subject(%q) = %q, %v; want %q", c.raw, key, err, c.key)
		}
	}
}

const keysInJavaScript = `
const bare = name => /[/: ]/.test(name) ? "" : name.replace(/[.]$/, "");
const host = link => URL.canParse(link) ? new URL(link).hostname : "";
const key = s => /^did:/.test(s) ? s : (s.includes("://") ? host(s) : bare(s.toLowerCase())).toLowerCase();
console.log(JSON.stringify(JSON.parse(fs.readFileSync(0, "utf8")).map(raw => key(raw.trim()))));`

func TestSubjectsAgreeWithNode(t *testing.T) {
	if _, err := exec.LookPath("node"); err != nil {
		t.Skip("needs node, to compare with its URL parser")
	}
	var raws, keys []string
	for _, c := range subjects {
		raws = append(raws, c.raw)
	}
	input, err := json.Marshal(raws)
	if err != nil {
		t.Fatal(err)
	}
	node := exec.CommandContext(t.Context(), "node", "-e", keysInJavaScript)
	node.Stdin, node.Stderr = bytes.NewReader(input), t.Output()
	output, err := node.Output()
	if err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(output, &keys); err != nil || len(keys) != len(raws) {
		t.Fatalf("node printed %s: %v", output, err)
	}
	for i, raw := range raws {
		if key, _ := Subject(raw); key != keys[i] {
			t.Errorf("Subject(%q) = %q, but node gives %q", raw, key, keys[i])
		}
	}
}

func TestSubjectErrorsNameTheCause(t *testing.T) {
	for raw, cause := range map[string]string{
		" ":                       "empty",
		"a/b":                     "cannot contain '/'",
		"https://a:port":          "not a valid URL",
		"https://a b":             "host is malformed",
		"file:///a":               "without a host",
		"a\xff":                   "UTF-8",
		strings.Repeat("a", 2049): "longer than 2048 bytes",
	} {
		if _, err := Subject(raw); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("Subject(%.20q): %v; want %q", raw, err, cause)
		}
	}
	if _, err := Subject(strings.Repeat("a", 2048)); err != nil {
		t.Errorf("at the limit: %v", err)
	}
}

func FuzzSubject(f *testing.F) {
	for _, c := range subjects {
		f.Add(c.raw)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		key, err := Subject(raw)
		if (err != nil) != (key == "") || !utf8.ValidString(key) {
			t.Fatalf("got %q, %v", key, err)
		}
		if padded, _ := Subject(" " + raw + "\n"); padded != key && len(raw)+2 <= maxSubjectBytes {
			t.Errorf("got %q, but %q with spaces around it", key, padded)
		}
	})
}

func BenchmarkSubject(b *testing.B) {
	for name, raw := range map[string]string{
		"did": "did:plc:abcdefghijklmnopqrstuvwx", "host": "project.example", "url": "https://project.example/about",
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				_, _ = Subject(raw)
			}
		})
	}
}
