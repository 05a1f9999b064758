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

const (
	machineBytes = 200_000_000 // what a machine of 256 MB leaves to the daemon
	diskSpeed    = 16 << 20    // bytes a second, of a slow volume
)

// BenchmarkMillion follows the daemon's memory and disk through its whole life, under the limits that it is deployed with.
func BenchmarkMillion(b *testing.B) {
	if *twice && *baseline == "" {
		b.Fatal("-million-baseline needs -against")
	}
	b.Run("today", func(b *testing.B) { live(b, "") })
	if *twice {
		b.Run("baseline", func(b *testing.B) { live(b, *baseline) })
	}
}

// live takes a binary through ingest and then the chosen phases.
func live(b *testing.B, binary string) {
	needDisk(b, b.TempDir())
	group := newCgroup(b, machineBytes)
	s := ofRecords(*million)
	r := newRig(b, s.labels)
	r.binary, r.limit = group.confine(b, binary), cmp.Or(*limit, deployedLimit(b))
	const title = "%s, %d events, %d labels, GOMEMLIMIT=%s, in a cgroup of %d MB"
	table(fmt.Sprintf(title, b.Name(), len(s.frames), len(s.labels), r.limit, machineBytes/1_000_000), phaseColumns...)
	r.start()
	r.phase("Ingest", func() string { return r.takeIn(s.frames) })
	if chosen("Queries") {
		r.phase("Queries", func() string {
			answers := 0
			for _, q := range queries(s.shelves) {
				answers += len(load(b, r.host(), r.checked(q), *duration).times)
			}
			return fmt.Sprintf("%d answers", answers)
		})
	}
	if name := "Restart after SIGTERM"; chosen(name) {
		r.Stop()
		r.restart(name)
	}
	for _, kind := range pageKinds() {
		r.coldPhase("First pages: "+kind.name, func() string { return r.askOnce(kind.pages) })
	}
	r.coldPhase("Snapshot", r.snapshot)
	r.coldPhase("Later events", func() string { return r.takeIn(s.later) })
	if name := "Restart after kill -9"; chosen(name) {
		r.ingest(s.last) // so that the kill finds work that is not yet in the files
		r.Kill()
		r.restart(name)
	}
	if name := "Start without files"; chosen(name) {
		r.Kill()
		r.dropCache()
		r.restart(name)
	}
	if chosen("Reload") {
		r.phase("Reload", r.reload)
	}
	if chosen("Closures") {
		r.phase("Closures", func() string {
			r.weave()
			return fmt.Sprintf("%.0f/s", load(b, r.host(), r.checked(closure), *duration).rate())
		})
	}
	fmt.Printf("\nKilled for want of memory: %.0f times\n", group.kills())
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

// takeIn counts the reads until the daemon is idle, so those of merges too.
func (r *rig) takeIn(frames [][]byte) string {
	before := r.diskRead()
	rate := r.ingest(frames)
	r.settle()
	read := r.diskRead() - before
	return fmt.Sprintf("%s; %.0f events/s, %.2f KB read for each", r.holdings(), rate, read/1e3/float64(len(frames)))
}

// snapshot reads every record from the change feed.
func (r *rig) snapshot() string {
	before := r.usage()
	request, err := http.NewRequestWithContext(r.b.Context(), http.MethodGet, r.URL+"/changes?after=snapshot", nil)
	testkit.Must(r.b, err)
	response, err := http.DefaultClient.Do(request)
	testkit.Must(r.b, err)
	defer response.Body.Close()
	var first usage
	var records float64
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		if bytes.HasPrefix(lines.Bytes(), []byte(`data: {"op"`)) {
			if records == 0 {
				first = r.since(before)
			}
			records++
		}
		if lines.Text() == "event: snapshot-end" {
			all := r.since(before)
			const result = "%.0f records; the first after %.2f s and %.1f MB read, which is %.1f s at %d MiB/s; each %.1f µs of CPU and %.2f KB read"
			return fmt.Sprintf(result, records, first.seconds, first.read/1e6, first.read/diskSpeed, diskSpeed>>20, all.cpu*1e6/records, all.read/1e3/records)
		}
	}
	r.b.Fatalf("the snapshot broke off after %.0f records", records)
	return ""
}

// reload makes the daemon miss a commit that the log then loses.
func (r *rig) reload() string {
	ctx, before := r.b.Context(), r.health().Store
	testkit.Must(r.b, syscall.Kill(r.PID, syscall.SIGSTOP))
	// Its blocked read would still be handed the commit.
	testkit.Must(r.b, r.redis.ClientKillByFilter(ctx, "TYPE", "normal").Err())
	missed := simnet.Label{URI: simnet.Actor(seed, 1), Val: "missed", CTS: "2026-01-01T00:00:00Z"}
	r.label([]simnet.Label{missed})
	testkit.Must(r.b, r.redis.Del(ctx, r.redis.Prefix+"db:log").Err())

	began := time.Now()
	testkit.Must(r.b, syscall.Kill(r.PID, syscall.SIGCONT))
	r.await("the reload", func(h status.Health) bool {
		return h.Store.Reloads > before.Reloads && h.Store.Head != before.Head && h.Store.State == "ok"
	})
	took := time.Since(began)
	r.settle()
	return fmt.Sprintf("%d records; loaded in %.1f s", r.records(), took.Seconds())
}
