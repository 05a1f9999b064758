package cli

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"endorsed/internal/testing/testkit"
)

var advice = []string{"left untouched", "move it aside", "endorsed import", "backfill", "which notifications were read"}

// storedFile unpacks the released format, and returns its path and the environment that names it.
func storedFile(t *testing.T) (path string, env []string) {
	dir := t.TempDir()
	unpack(t, "format1", "endorsed.db", dir)
	return filepath.Join(dir, "endorsed.db"), []string{"ENDORSED_DATA_DIR=" + dir}
}

func TestEveryCommandExplainsADamagedFileAndLeavesIt(t *testing.T) {
	path, env := storedFile(t)
	backup := fixture(t, "format1", "export.jsonl")
	sound, err := os.ReadFile(path)
	testkit.Must(t, err)
	const header = 2 * 4096
	for what, data := range map[string][]byte{
		"it is empty":             {},
		"it is cut short":         sound[:header+100],
		"it does not begin as a":  bytes.Repeat([]byte("not a store\n"), 2000),
		"header page 0 fails its": slices.Concat(make([]byte, header/2), sound[header/2:]),
		"a page is malformed":     slices.Concat(sound[:header], make([]byte, len(sound)-header)),
	} {
		testkit.Must(t, os.WriteFile(path, data, 0o600))
		says := append([]string{path + " is damaged: " + what}, advice...)
		for _, command := range []string{"serve", "count fern.example", "status", "export", "backfill", "verify", "block", "block " + river} {
			result := expect(t, env, words(command), 2, says...)
			if strings.Count(result.Stderr, "\n") > 1 || result.Stdout != "" {
				t.Errorf("%s says more than one thing:\n%s%s", command, result.Stdout, result.Stderr)
			}
		}
		expect(t, env, []string{"import", backup}, 2, says...)
		expect(t, env, words("doctor"), 1, append(says, "FAIL")...)
		after, err := os.ReadFile(path)
		if err != nil || !bytes.Equal(after, data) {
			t.Errorf("%s: the file changed (%v)", what, err)
		}
	}

	testkit.Must(t, os.Rename(path, path+".damaged"))
	expect(t, env, []string{"import", backup}, 0)
	expect(t, env, words("count fern.example"), 0, "2\n")
}

func TestADaemonWhoseFileIsCutSaysSoAndStops(t *testing.T) {
	for _, size := range []int64{0, 2 * 4096} {
		path, env := storedFile(t)
		daemon := testkit.Serve(t, env, "--admin-token", "secret").Ready()
		testkit.Must(t, os.Truncate(path, size))
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPut, daemon.URL+"/admin/blocks/"+river, nil)
		testkit.Must(t, err)
		request.Header.Set("Authorization", "Bearer secret")
		if response, err := http.DefaultClient.Do(request); err == nil { // it may have stopped already
			response.Body.Close()
		}
		code, log := daemon.Exited(), daemon.Log()
		if code != 2 || !strings.Contains(log, path+" is damaged") || strings.Contains(log, "goroutine") {
			t.Errorf("cut to %d bytes, it exited %d", size, code)
		}
	}
}
