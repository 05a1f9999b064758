package cli

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

func TestStatusAndTheMetricsShowTrafficAndSize(t *testing.T) {
	redis := testkit.StartRedis(t)
	testkit.Must(t, redis.SetRange(t.Context(), "ballast", 5_000_000, "x").Err())
	daemon := replayed(t, []string{"REDIS_URL=" + redis.URL})
	printed := expect(t, nil, words("status --url "+daemon.URL), 0, "MB of traffic this month").Stdout
	if !regexp.MustCompile(`bytes +([5-9]|\d\d)\.\d MB stored, 0\.\d MB of traffic`).MatchString(printed) {
		t.Errorf("want a size of over 5 MB, and under 1 MB of traffic, in:\n%s", printed)
	}

	response, err := http.Get(daemon.URL + "/metrics")
	testkit.Must(t, err)
	defer response.Body.Close()
	metrics, err := io.ReadAll(response.Body)
	testkit.Must(t, err)
	for _, want := range []string{"redis_bytes_this_month [1-9]", "redis_sent_bytes_total [1-9]", "redis_received_bytes_total [1-9]", "store_size_bytes [1-9]"} {
		if !regexp.MustCompile("\nendorsed_" + want).Match(metrics) {
			t.Errorf("the metrics lack %q", want)
		}
	}
}

func TestCountTakesAnySubjectThatAReplyPrints(t *testing.T) {
	var frames [][]byte
	for i, subject := range []string{"https://fern.example./", "https://fern.example./about", "fern.example", "http://[::1]/", "moss.example"} {
		at := int64(1_767_225_600_000_000 + i)
		frames = append(frames, simnet.Create(at, simnet.DID(i), "fund.at.graph.endorse", "k", fmt.Sprintf(`{"subject":%q}`, subject)))
	}
	replay := filepath.Join(t.TempDir(), "frames.jsonl")
	testkit.Must(t, os.WriteFile(replay, bytes.Join(frames, []byte("\n")), 0o600))
	env := []string{"REDIS_URL=" + testkit.StartRedis(t).URL}
	daemon := testkit.Serve(t, env, "--replay", replay)
	logged(t, daemon, "the file is read")
	for subject, want := range map[string]string{"fern.example.": "2\n", "Fern.example": "1\n", "@fern.example": "1\n", "[::1]": "1\n", "moss.example.": "1\n"} {
		expect(t, env, []string{"count", subject}, 0, want)
		expect(t, nil, []string{"count", subject, "--url", daemon.URL}, 0, want)
	}
}

func TestAnotherServerIsNotTakenForTheDaemon(t *testing.T) {
	other := serveInTurn(t, answering(200, `{"status":"ok","version":"2.0"}`))
	for _, command := range []string{"count fern.example", "status"} {
		expect(t, nil, words(command+" --url "+other), 2, "not that of an endorsed daemon")
		// With no store named, whatever listens on the usual port is asked first.
		expect(t, nil, words(command+" --listen "+strings.TrimPrefix(other, "http://")), 2, "there is no store")
	}
}
