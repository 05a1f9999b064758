package bench

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"
	"time"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/web/status"
)

// BenchmarkMillion follows the daemon's memory through its whole life, under the limit that it is deployed with.
func BenchmarkMillion(b *testing.B) {
	s := ofRecords(*million)
	r := newRig(b, s.labels)
	r.limit = cmp.Or(*limit, deployedLimit(b))
	table(fmt.Sprintf("Memory, %d events, %d labels, GOMEMLIMIT=%s", len(s.frames), len(s.labels), r.limit), phaseColumns...)
	r.start()
	r.phase("Ingest", func() string {
		rate := r.ingest(s.frames)
		r.settle()
		return fmt.Sprintf("%d records, %.0f events/s, %.1f CPU s", r.records(), rate, r.cpu())
	})
	r.phase("Queries", func() string {
		answers := 0
		for _, q := range queries(s.shelves) {
			answers += len(load(b, r.host(), r.checked(q), *duration).times)
		}
		return fmt.Sprintf("%d answers", answers)
	})
	r.phase("Snapshot", r.snapshot)
	r.Stop()
	r.restart("Restart after SIGTERM")

	r.ingest(s.later) // so that the kill finds work that is not yet in the cache
	r.Kill()
	r.restart("Restart after kill -9")

	r.Kill()
	r.dropCache()
	r.restart("Cold start")

	r.phase("Reload", r.reload)
	r.phase("Closures", func() string {
		r.weave()
		return fmt.Sprintf("%.0f/s", load(b, r.host(), r.checked(closure), *duration).rate())
	})
}

func deployedLimit(b *testing.B) string {
	text, err := os.ReadFile(filepath.Join(testkit.Root(), "fly.toml"))
	testkit.Must(b, err)
	match := regexp.MustCompile(`(?m)^\s*GOMEMLIMIT = "(.+?)"`).FindSubmatch(text)
	if match == nil {
		b.Fatal("fly.toml sets no GOMEMLIMIT")
	}
	return string(match[1])
}

var phaseColumns = []string{"Phase", "Peak RssAnon", "Peak RssFile", "Mapped", "Folder", "Result"}

func (r *rig) phase(name string, work func() (result string)) {
	var result string
	anon, file := r.peaksDuring(func() { result = work() })
	row(name, "%.0f MB | %.0f MB | %.0f MB | %.0f MB | %s", anon, file, r.mappedMB(), r.folderMB(), result)
}

func (r *rig) redisSentMB() float64 {
	return float64(r.redisStat("Stats", "total_net_output_bytes")) / 1e6
}

func (r *rig) restart(name string) {
	sent, billed, began := r.redisSentMB(), r.redis.Billed(), time.Now()
	spent := func() string {
		return fmt.Sprintf("%.2f CPU s, %d commands and %.1f MB from Redis", r.cpu(), r.redis.Billed()-billed, r.redisSentMB()-sent)
	}
	r.launch()
	r.phase(name, func() string {
		r.await(name, isReady)
		took, ready := time.Since(began), spent()
		r.settle()
		return fmt.Sprintf("ready in %.1f s, %s; idle after %s; %d records", took.Seconds(), ready, spent(), r.records())
	})
}

// snapshot reads every record from the change feed.
func (r *rig) snapshot() string {
	sent, billed, cpu, began := r.redisSentMB(), r.redis.Billed(), r.cpu(), time.Now()
	request, err := http.NewRequestWithContext(r.b.Context(), http.MethodGet, r.URL+"/changes?after=snapshot", nil)
	testkit.Must(r.b, err)
	response, err := http.DefaultClient.Do(request)
	testkit.Must(r.b, err)
	defer response.Body.Close()
	records := 0
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		if bytes.HasPrefix(lines.Bytes(), []byte(`data: {"op"`)) {
			records++
		}
		if lines.Text() == "event: snapshot-end" {
			const result = "%d records in %.1f s; %.1f CPU s, %d commands and %.0f MB from Redis"
			return fmt.Sprintf(result, records, time.Since(began).Seconds(), r.cpu()-cpu, r.redis.Billed()-billed, r.redisSentMB()-sent)
		}
	}
	r.b.Fatalf("the snapshot broke off after %d records", records)
	return ""
}

// reload makes the daemon miss a commit that the log then loses.
func (r *rig) reload() string {
	ctx, before, cpu := r.b.Context(), r.health().Store, r.cpu()
	testkit.Must(r.b, syscall.Kill(r.PID, syscall.SIGSTOP))
	// Its blocked read would still be handed the commit.
	testkit.Must(r.b, r.redis.ClientKillByFilter(ctx, "TYPE", "normal").Err())
	missed := simnet.Label{URI: simnet.Actor(seed, 1), Val: "missed", CTS: "2026-01-01T00:00:00Z"}
	r.label([]simnet.Label{missed}, "--apps", "none") // a writer with no app has little to load
	testkit.Must(r.b, r.redis.Del(ctx, r.redis.Prefix+"db:log").Err())

	sent, began := r.redisSentMB(), time.Now()
	testkit.Must(r.b, syscall.Kill(r.PID, syscall.SIGCONT))
	r.await("the reload", func(h status.Health) bool {
		return h.Store.Reloads > before.Reloads && h.Store.Head != before.Head && h.Store.State == "ok"
	})
	took := time.Since(began)
	r.settle()
	return fmt.Sprintf("%.1f s; idle after %.2f CPU s and %.1f MB from Redis; %d records", took.Seconds(), r.cpu()-cpu, r.redisSentMB()-sent, r.records())
}
