package backfill_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"endorsed/internal/testing/simnet/pdsnet"
	"endorsed/internal/testing/testkit"
)

// BenchmarkBackfill has the real binary read 1,000 repos of 20 records from 20
// hosts that take 50 ms a request, and then run again with nothing changed.
func BenchmarkBackfill(b *testing.B) {
	const repos, hosts, records, latency = 1000, 20, 20, 50 * time.Millisecond
	for range b.N {
		r := newRig(b)
		r.node.Stop() // or its commands would be counted
		servers := []*pdsnet.Server{r.PLC, r.Slingshot, r.Relay}
		for range hosts {
			servers = append(servers, r.NewPDS())
		}
		for _, server := range servers {
			server.SetLatency(latency)
		}
		for i := range repos {
			subjects := make([]string, records)
			for j := range subjects {
				subjects[j] = fmt.Sprintf("s%d.example", (i+j)%500)
			}
			r.author(servers[3+i%hosts], fmt.Sprint("a", i), subjects...)
		}
		measure(b, r, "first", fmt.Sprintf("%d changed, 0 unchanged", repos))
		measure(b, r, "second", fmt.Sprintf("0 changed, %d unchanged", repos))
	}
	b.ReportMetric(0, "ns/op")
}

func measure(b *testing.B, r *rig, name, want string) {
	var output strings.Builder
	run := testkit.Command(b.Context(), b, r.env(), append([]string{"backfill", "--discover"}, r.Flags()...)...)
	run.Stdout, run.Stderr = &output, &output
	billed, began := r.redis.Billed(), time.Now()
	if err := run.Start(); err != nil {
		b.Fatal(err)
	}
	peak := watchPeakRSS(run.Process.Pid)
	if err := run.Wait(); err != nil || !strings.Contains(output.String(), want) {
		b.Fatalf("%v:\n%s", err, &output)
	}
	b.ReportMetric(time.Since(began).Seconds(), name+"-s")
	b.ReportMetric(float64(r.redis.Billed()-billed), name+"-commands")
	if peak > 0 {
		b.ReportMetric(peak/1e6, name+"-MB")
	}
}

// watchPeakRSS returns a process's peak in bytes once it has ended, or zero
// without /proc. Its rusage would count the memory of the process that started it.
func watchPeakRSS(pid int) (peak float64) {
	for ; ; time.Sleep(5 * time.Millisecond) {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		_, rest, _ := strings.Cut(string(status), "VmHWM:")
		var kB float64
		if _, err := fmt.Sscan(rest, &kB); err != nil {
			return peak
		}
		peak = kB * 1024
	}
}
