package manual

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"endorsed/internal/testing/testkit"
	"endorsed/internal/web/status"
)

var (
	fencedBlock = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")
	shownCurl   = regexp.MustCompile(`^\$ curl -s '?localhost:8080(/[^' ]*)'?(?: --json '([^']*)')?\n(.+)\n$`)
)

// Every block of the page is run, and one that the test cannot run fails it.
func TestTheLexiconsPageShowsRealAnswers(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(filepath.Join(testkit.Root(), "docs", "lexicons.md"))
	if err != nil {
		t.Fatal(err)
	}
	blocks := fencedBlock.FindAllStringSubmatch(string(page), -1)
	if len(blocks) < 2 || !strings.Contains(blocks[0][2], "--replay") {
		t.Fatal("the page does not open with a command that replays, and then query it")
	}
	daemon := serveAsShown(t, blocks[0][2])
	testkit.Eventually(t, func() error {
		var health status.Health
		if err := daemon.Get("/health", &health); err != nil || health.Stream.State != "done" {
			return fmt.Errorf("stream %q: %w", health.Stream.State, err)
		}
		return nil
	})

	for i := 1; i < len(blocks); i++ {
		language, text := blocks[i][1], blocks[i][2]
		switch curl := shownCurl.FindStringSubmatch(text); {
		case language == "graphql" && i+1 < len(blocks) && blocks[i+1][1] == "json":
			i++
			expectShown(t, daemon, "/graphql", fmt.Sprintf(`{"query":%q}`, text), `{"data":`+blocks[i][2]+`}`)
		case language == "console" && curl != nil:
			expectShown(t, daemon, curl[1], curl[2], curl[3])
		case language == "js": // which package recipes_test runs
		case language == "sh":
			// testkit turns the public services off, so this shows only that the flags are accepted.
			serveAsShown(t, strings.Replace(text, "./lexicons", "examples/trails/lexicons", 1)).Ready()
		default:
			t.Errorf("this block is no command, curl or query with an answer:\n%s", blocks[i][0])
		}
	}
}

// serveAsShown runs a page's command. The daemon's directory is an empty one,
// which takes its data, so the paths of examples are made absolute.
func serveAsShown(t *testing.T, command string) *testkit.Daemon {
	t.Helper()
	flags, ok := strings.CutPrefix(command, "go run . serve ")
	if !ok {
		t.Fatalf("%q does not start the daemon", command)
	}
	args := strings.Fields(flags)
	for i, arg := range args {
		if strings.HasPrefix(arg, "examples/") {
			args[i] = filepath.Join(testkit.Root(), arg)
		}
	}
	return testkit.Serve(t, nil, args...)
}

// expectShown posts body, or gets path if there is none, and compares all but white space.
func expectShown(t *testing.T, daemon *testkit.Daemon, path, body, shown string) {
	t.Helper()
	want := jsontext.Value(shown)
	if err := want.Compact(); err != nil {
		t.Fatalf("the page's answer is not JSON: %v\n%s", err, shown)
	}
	var got jsontext.Value
	var err error
	if body == "" {
		err = daemon.Get(path, &got)
	} else {
		err = daemon.Post(path, body, &got)
	}
	if err != nil || got.Compact() != nil || string(got) != string(want) {
		t.Errorf("%s %s: %v\nanswers    %s\npage shows %s", path, body, err, got, want)
	}
}
