package api_test

import (
	"bufio"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"endorsed/api"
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

	r.ask("POST /admin/backfill", `{"discover":true}`, headers...).says(http.StatusBadRequest, "needs a relay")
	r.ask("POST /admin/backfill", `{"discover":true}`, headers[:2]...).says(http.StatusBadRequest, "needs a relay")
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
	refused := got.status == http.StatusServiceUnavailable // if the job was quicker than the stream's first line
	if strings.Contains(got.body, `"report"`) || !refused && !strings.Contains(got.body, "damaged") {
		t.Errorf("the job ended with %d %s", got.status, got.body)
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
	for _, held := range []string{`{"dids":["slow.test"]}`, `{"followsOf":["slow.test"]}`, `{"roster":["slow.test"]}`} {
		response := r.open("POST /admin/backfill", held, headers...)
		testkit.Equal(t, held, response.StatusCode, http.StatusOK)
		response.Body.Close()
	}
	r.ask("POST /admin/backfill", `{"dids":["fern.test"]}`, headers[:2]...).says(http.StatusOK, `"added":1`)
	r.ask("POST /admin/backfill", "", headers...).says(http.StatusConflict, "already running")
}
