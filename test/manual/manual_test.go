// Package manual runs the examples of README.md and docs/ as they are written, and checks their links.
//
// The blocks of a page run in order, in one folder and beside one empty Redis. A block's language says what it is:
//
//   - sh has commands that must succeed. "endorsed serve" replaces the page's daemon, and must replay a file.
//   - console has commands after "$ ", each followed by its output. There, "…" stands for any text within a line.
//   - graphql is sent to the daemon, and the next json block is the data of its answer. For a subscription that is the
//     first event, which the blocks between the two must cause.
//   - js and ts must be taken from one of the files that package recipes_test runs.
//   - text is a drawing or a sample of configuration, and is not checked.
//
// An sh block that begins with the comment "# Needs …" cannot run offline. Only its commands and flags are checked.
package manual

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"endorsed/internal/testing/testkit"
)

var (
	fenced     = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")
	prompt     = regexp.MustCompile(`(?m)^\$ `)
	invocation = regexp.MustCompile(`(?:\bendorsed|go run \.) ([a-z]+)([^#\n]*)`)
	flag       = regexp.MustCompile(`\s(--[a-z-]+)`)
	quotedFlag = regexp.MustCompile("`(--[a-z-]+)")
	variable   = regexp.MustCompile(`\bENDORSED_([A-Z_]+)`)
	listedVerb = regexp.MustCompile(`(?m)^  ([a-z]+) {2,}[A-Z]`)
)

// pages returns the paths of the README and the other pages, from the root of the checkout.
func pages(t *testing.T) []string {
	t.Helper()
	entries, err := os.ReadDir(filepath.Join(testkit.Root(), "docs"))
	testkit.Must(t, err)
	found := []string{"README.md"}
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ".md") {
			found = append(found, "docs/"+entry.Name())
		}
	}
	return found
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(testkit.Root(), path))
	testkit.Must(t, err)
	return string(text)
}

func TestTheExamplesRunAsTheyAreWritten(t *testing.T) {
	t.Parallel()
	for _, page := range pages(t) {
		t.Run(filepath.Base(page), func(t *testing.T) {
			t.Parallel()
			runPage(t, read(t, page))
		})
	}
}

func runPage(t *testing.T, page string) {
	blocks := fenced.FindAllStringSubmatch(page, -1)
	testkit.Equal(t, "the number of fences, which must each begin a line", strings.Count(page, "```"), 2*len(blocks))
	term := newTerminal(t)
	var answer func() jsontext.Value // of the graphql block that awaits its json block
	for _, block := range blocks {
		language, text := block[1], strings.ReplaceAll(block[2], " \\\n", " ")
		switch {
		case language == "sh" && strings.HasPrefix(text, "# Needs "):
			expectFlags(t, text)
		case language == "sh":
			for command := range strings.Lines(text) {
				term.run(command)
			}
		case language == "console" && strings.HasPrefix(text, "$ "):
			for _, exchange := range prompt.Split(text, -1)[1:] {
				command, shown, _ := strings.Cut(exchange, "\n")
				expectOutput(t, command, term.run(command), shown)
			}
		case language == "graphql" && answer == nil:
			answer = term.ask(text)
		case language == "json" && answer != nil:
			testkit.Equal(t, "an answer", compact(t, answer()), compact(t, jsontext.Value(`{"data":`+text+`}`)))
			answer = nil
		case language == "js" || language == "ts":
			expectInRecipe(t, block[2])
		case language != "text":
			t.Fatalf("this block cannot be checked:\n%s", block[0])
		}
	}
	if answer != nil {
		t.Error("the last query has no answer")
	}
}

func compact(t *testing.T, value jsontext.Value) string {
	t.Helper()
	if err := value.Compact(); err != nil {
		t.Fatalf("%v:\n%s", err, value)
	}
	return string(value)
}

func expectOutput(t *testing.T, command, got, shown string) {
	t.Helper()
	pattern := strings.ReplaceAll(regexp.QuoteMeta(strings.TrimSpace(shown)), "…", ".*")
	if !regexp.MustCompile("^" + pattern + "$").MatchString(strings.TrimSpace(got)) {
		t.Errorf("%s\nprints\n%s\nand the page shows\n%s", command, got, shown)
	}
}

func expectInRecipe(t *testing.T, code string) {
	t.Helper()
	recipes := []string{"examples/redis/keys.ts", "examples/trails/caches.mjs", "test/recipes/atfund.ts"}
	if !slices.ContainsFunc(recipes, func(path string) bool { return strings.Contains(read(t, path), code) }) {
		t.Errorf("none of %v has this code:\n%s", recipes, code)
	}
}

var helps sync.Map // by verb

func help(t *testing.T, verb string) string {
	t.Helper()
	if text, ok := helps.Load(verb); ok {
		return text.(string)
	}
	result := testkit.Run(t, nil, verb, "--help")
	if result.Code != 0 {
		t.Fatalf("endorsed %s: %s", verb, result.Stderr)
	}
	helps.Store(verb, result.Stdout)
	return result.Stdout
}

func hasFlag(help, name string) bool {
	return regexp.MustCompile(fmt.Sprintf(`(?m)^ +(-\w, )?%s[\s\[]`, name)).MatchString(help)
}

func expectFlags(t *testing.T, commands string) {
	t.Helper()
	for _, command := range invocation.FindAllStringSubmatch(commands, -1) {
		text := help(t, command[1])
		for _, name := range flag.FindAllStringSubmatch(command[2], -1) {
			if !hasFlag(text, name[1]) {
				t.Errorf("endorsed %s has no flag %s", command[1], name[1])
			}
		}
	}
}

func TestEveryFlagAndVariableThatThePagesNameExists(t *testing.T) {
	t.Parallel()
	var all string
	for _, verb := range listedVerb.FindAllStringSubmatch(testkit.Run(t, nil, "--help").Stdout, -1) {
		all += help(t, verb[1])
	}
	for _, page := range pages(t) {
		text := read(t, page)
		var names []string
		for _, found := range quotedFlag.FindAllStringSubmatch(text, -1) {
			names = append(names, found[1])
		}
		for _, found := range variable.FindAllStringSubmatch(text, -1) {
			names = append(names, "--"+strings.ReplaceAll(strings.ToLower(found[1]), "_", "-"))
		}
		for _, name := range names {
			if !hasFlag(all, name) {
				t.Errorf("%s names %s, which no command has", page, name)
			}
		}
	}
}
