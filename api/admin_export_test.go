package api_test

import (
	"bufio"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"endorsed/api"
	"endorsed/internal/node/backup"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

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
	whole := r.open("GET /admin/export", "", "Authorization", "Bearer secret")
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
