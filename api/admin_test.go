package api_test

import (
	"bufio"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"endorsed/api"
	"endorsed/internal/node/backup"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

func TestABackfillStreamsItsStateUntilTheReport(t *testing.T) {
	r := newRig(t, api.Config{AdminToken: "secret"})
	c, pds := r.contract(), r.net.NewPDS()
	r.net.NewAccount(pds, "fern.test").Put(endorsements, "k", `{"subject":"moss.example"}`)
	released := make(chan struct{})
	release := sync.OnceFunc(func() { close(released) })
	defer release()
	pds.Intercept(func(http.ResponseWriter, *http.Request) bool {
		<-released
		return false
	})
	headers := []string{"Authorization", "Bearer secret", "Accept", api.LinesType}
	response := r.open("POST /admin/backfill", `{"roster":["fern.test"]}`, headers...)
	defer response.Body.Close()
	testkit.Equal(t, "the type", response.Header.Get("Content-Type"), api.LinesType)
	lines := bufio.NewScanner(response.Body)
	await := func(text string) string {
		t.Helper()
		for lines.Scan() {
			c.validate("#/components/schemas/BackfillLine", lines.Text())
			if strings.Contains(lines.Text(), text) {
				return lines.Text()
			}
		}
		t.Fatalf("the stream ended without %s: %v", text, lines.Err())
		return ""
	}

	// A job that stands still is heard from again.
	await(`{"progress":{"done":0,"total":1}}`)
	await(`{"progress":{"done":0,"total":1}}`)
	r.Redis.Stop()
	release()
	await(`"waiting":{"reason":"Redis is away`)
	// Lines are a second apart, so these outlast the server's read and write timeouts.
	for range 31 {
		await(`"waiting"`)
	}
	r.Redis.Start()
	testkit.Equal(t, "done and added", gjson.Get(await(`"report"`), "[progress.done,report.added]").Raw, "[1,1]")
	if lines.Scan() {
		t.Errorf("%s follows the report", lines.Text())
	}

	r.ask("POST /admin/backfill", `{"discover":true}`, headers...).Says(http.StatusBadRequest, "needs a relay")
	r.ask("POST /admin/backfill", `{"discover":true}`, headers[:2]...).Says(http.StatusBadRequest, "needs a relay")
}

func TestAJobReportsNothingFromAnIndexThatWasGivenUp(t *testing.T) {
	r := newRig(t, api.Config{AdminToken: "secret"})
	pds := r.net.NewPDS()
	r.net.NewAccount(pds, "fern.test").Put(endorsements, "k", `{"subject":"moss.example"}`)
	var givenUp sync.Once
	pds.Intercept(func(http.ResponseWriter, *http.Request) bool {
		givenUp.Do(r.Index.Abandon)
		return false
	})
	got := r.ask("POST /admin/backfill", `{"roster":["fern.test"],"verify":true}`, "Authorization", "Bearer secret", "Accept", api.LinesType)
	refused := got.Status == http.StatusServiceUnavailable // if the job was quicker than the stream's first line
	if strings.Contains(got.Body, `"report"`) || !refused && !strings.Contains(got.Body, "damaged") {
		t.Errorf("the job ended with %d %s", got.Status, got.Body)
	}
	testkit.Eventually(t, func() error {
		if status := r.Status(); status.Reloads != 1 || status.State != "ok" {
			return fmt.Errorf("the index is not rebuilt: %+v", status)
		}
		return nil
	})
}

func TestJobsThatOnlyNameAccountsRunBesideOthers(t *testing.T) {
	r := newRig(t, api.Config{AdminToken: "secret"})
	slow := r.net.NewPDS()
	r.net.NewAccount(slow, "slow.test")
	r.net.NewAccount(r.net.NewPDS(), "fern.test").Put(endorsements, "k", `{"subject":"moss.example"}`)
	released := make(chan struct{})
	defer close(released)
	slow.Intercept(func(http.ResponseWriter, *http.Request) bool {
		<-released
		return false
	})
	headers := []string{"Authorization", "Bearer secret", "Accept", api.LinesType}
	for _, body := range []string{`{"dids":["slow.test"]}`, `{"followsOf":["slow.test"]}`, `{"roster":["slow.test"]}`} {
		response := r.open("POST /admin/backfill", body, headers...)
		testkit.Equal(t, body, response.StatusCode, http.StatusOK)
		response.Body.Close()
	}
	r.ask("POST /admin/backfill", `{"dids":["fern.test"]}`, headers[:2]...).Says(http.StatusOK, `"added":1`)
	r.ask("POST /admin/backfill", "", headers...).Says(http.StatusConflict, "already running")
}

// largeRig has more rows than the sockets between a server and its reader can hold.
func largeRig(t *testing.T) *rig {
	r := newRig(t, api.Config{AdminToken: "secret"})
	body := fmt.Sprintf(`{"subject":"moss.example","notes":%q}`, strings.Repeat("x", 400_000))
	for i := range 60 {
		r.Feed(simnet.Create(second(i), simnet.DID(i), endorsements, "k", body))
	}
	return r
}

func TestAnExportThatFailsMidwayBreaksItsConnection(t *testing.T) {
	r := largeRig(t)
	// A connection that has carried one export may have grown buffers that hold the next.
	whole := r.open("GET /admin/export", "", "Authorization", "Bearer secret", "Connection", "close")
	defer whole.Body.Close()
	_, err := backup.Summarize(whole.Body)
	testkit.Must(t, err)

	response := r.open("GET /admin/export", "", "Authorization", "Bearer secret")
	defer response.Body.Close()
	testkit.Equal(t, "the status", response.StatusCode, http.StatusOK)
	testkit.Must(t, r.Redis.FlushAll(t.Context()).Err())
	if text, err := io.ReadAll(response.Body); err == nil || strings.Contains(string(text), `{"rows":`) {
		t.Errorf("%d bytes passed for a whole export", len(text))
	}
}

func TestAnExportDropsAStalledReader(t *testing.T) {
	api.SetSlowReader(t, 50*time.Millisecond)
	r := largeRig(t)
	logged, log := io.Pipe()
	usual := slog.Default()
	slog.SetDefault(slog.New(slog.NewTextHandler(log, nil)))
	defer slog.SetDefault(usual)
	defer logged.Close()
	response := r.open("GET /admin/export", "", "Authorization", "Bearer secret")
	defer response.Body.Close()
	for lines := bufio.NewScanner(logged); lines.Scan(); {
		if strings.Contains(lines.Text(), "an export ended early") {
			break
		}
	}
	if _, err := io.Copy(io.Discard, response.Body); err == nil {
		t.Error("the export ended in good order")
	}
}
