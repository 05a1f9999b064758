// Package bench measures the real binary on a real Redis, with its reference
// points in the same run. scripts/bench runs it.
package bench

import (
	"flag"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/web/status"
)

const seed, actors = 1, 5000

var (
	events   = flag.Int("events", 100_000, "length of the stream")
	duration = flag.Duration("duration", 4*time.Second, "how long to send each query")
	limit    = flag.String("gomemlimit", "", "the daemon's GOMEMLIMIT")
	peer     = flag.String("graphql-url", "", "measure only the queries, against this http:// URL")
	listen   = flag.String("stream", "", "with -graphql-url: first serve the stream on this address, until the peer has taken it in")
)

func row(measure, format string, args ...any) {
	fmt.Printf("| %s | %s |\n", measure, fmt.Sprintf(format, args...))
}

func BenchmarkDaemon(b *testing.B) {
	frames := simnet.Generate(seed, *events, actors)
	fmt.Printf("\n%d events, %d cores\n\n| Measure | Result |\n|---|---|\n", *events, runtime.NumCPU())
	if *peer != "" {
		measurePeer(b, frames)
		return
	}
	reference := roundTrips(b, testkit.StartRedis(b).Addr)
	row("Reference: one round trip an event", "%.0f/s", reference)

	redis := testkit.StartRedis(b)
	empty := usedMemory(b, redis)
	r := start(b, redis.URL)
	rate := r.ingest(frames)
	records := r.records()
	row("Ingest", "%.0f/s, %.1f× the reference", rate, rate/reference)
	row("Records", "%d, in %.2f commands each", records, float64(redis.Billed())/float64(records))
	row("Peak RSS after ingest", "%d MB", r.peakMB())
	row("Redis memory", "%d bytes a record", (usedMemory(b, redis)-empty)/records)

	health := load(b, r.host(), [][]byte{request(r.url("/health"), "")}, lasting(*duration))
	row("Reference: /health", "%.0f/s, p99 %s", health.rate(), health.p99())
	for _, q := range queries {
		s := load(b, r.host(), q.requests(r.url("/graphql")), lasting(*duration))
		row(q.name, "%.0f/s, %.2f of /health, p99 %s", s.rate(), s.rate()/health.rate(), s.p99())
	}
	row("Event to readable, when quiet", "p99 %s", r.readable(frames).p99())
	row("Peak RSS after queries", "%d MB", r.peakMB())
	r.Stop()

	before, began := redis.Billed(), time.Now()
	r = start(b, redis.URL)
	row("Boot to ready", "%s, %d commands, peak RSS %d MB", time.Since(began).Round(10*time.Millisecond), redis.Billed()-before, r.peakMB())
	r.Stop()
	redis.Kill()

	measureDistant(b, frames, rate)
	measureBusy(b, frames)
}

func measureDistant(b *testing.B, frames [][]byte, near float64) {
	redis := testkit.StartRedis(b)
	defer redis.Kill()
	proxy := testkit.StartProxy(b, redis.Addr)
	proxy.SetDelay(5 * time.Millisecond)
	r := start(b, "redis://"+proxy.Addr)
	defer r.Stop()
	rate := r.ingest(frames)
	row("Ingest, Redis 5 ms away", "%.0f/s, %.2f of the above", rate, rate/near)
}

func measureBusy(b *testing.B, frames [][]byte) {
	r := start(b, testkit.StartRedis(b).URL)
	requests := queries[1].requests(r.url("/graphql"))
	var done atomic.Bool
	rate := make(chan float64, 1)
	go func() {
		defer done.Store(true)
		rate <- r.ingest(frames)
	}()
	s := load(b, r.host(), requests, func() bool { return !done.Load() })
	row("Both at once", "ingest %.0f/s; %s %.0f/s, p99 %s; peak RSS %d MB", <-rate, queries[1].name, s.rate(), s.p99(), r.peakMB())
}

func measurePeer(b *testing.B, frames [][]byte) {
	target, err := url.Parse(*peer)
	if err != nil {
		b.Fatal(err)
	}
	if *listen != "" {
		feedPeer(b, frames)
	}
	for _, q := range queries {
		b.Run(q.name, func(b *testing.B) { // so that a query that the peer refuses fails alone
			s := load(b, target.Host, q.requests(target), lasting(*duration))
			row(q.name, "%.0f/s, p99 %s", s.rate(), s.p99())
			b.SkipNow() // once is enough
		})
	}
}

// feedPeer serves the stream until the peer's count of activities has stood still for a while.
func feedPeer(b *testing.B, frames [][]byte) {
	listener, err := net.Listen("tcp", *listen)
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = listener.Close() })
	stream, probe := new(simnet.Jetstream), &testkit.Daemon{URL: *peer}
	stream.Append(frames...)
	go func() { _ = http.Serve(listener, stream) }()
	fmt.Fprintf(os.Stderr, "point the peer at ws://%s/subscribe\n", listener.Addr())
	const still, patience = 10 * time.Second, 5 * time.Minute
	for count, changed := 0, time.Now(); count == 0 || time.Since(changed) < still; time.Sleep(time.Second) {
		var reply struct {
			Data struct{ A struct{ TotalCount int } }
		}
		if probe.Post("", `{"query":"{a: orgHypercertsClaimActivity(first: 1) {totalCount}}"}`, &reply) == nil && reply.Data.A.TotalCount != count {
			count, changed = reply.Data.A.TotalCount, time.Now()
		}
		if time.Since(changed) > patience {
			b.Fatal("the peer shows no activities")
		}
	}
}

// A run is a daemon that follows a stream.
type run struct {
	*testkit.Daemon
	b      *testing.B
	stream *simnet.Jetstream
}

func start(b *testing.B, redisURL string, args ...string) run {
	stream := simnet.StartJetstream(b)
	daemon := testkit.Serve(b, []string{"GOMEMLIMIT=" + *limit}, append(args, "--redis-url", redisURL, "--jetstream-url", stream.URL)...)
	return run{daemon.Ready(), b, stream}
}

func (r run) host() string { return strings.TrimPrefix(r.URL, "http://") }

func (r run) url(path string) *url.URL { return &url.URL{Host: r.host(), Path: path} }

func timeOf(frame []byte) int64 { return gjson.GetBytes(frame, "time_us").Int() }

// ingest returns the events a second, from the first frame sent until the last can be queried.
func (r run) ingest(frames [][]byte) float64 {
	last := timeOf(frames[len(frames)-1])
	r.stream.Append(frames...)
	began := time.Now()
	for health := (status.Health{}); health.Cursor < last; time.Sleep(10 * time.Millisecond) {
		if err := r.Get("/health", &health); err != nil || health.Store.State != "ok" {
			r.b.Errorf("ingest stopped: %v %s", err, health.Store.Reason)
			break
		}
	}
	return float64(len(frames)) / time.Since(began).Seconds()
}

// readable times lone endorsements from the socket until a read counts them.
func (r run) readable(frames [][]byte) (s sample) {
	at := timeOf(frames[len(frames)-1])
	for n := range 200 {
		time.Sleep(15 * time.Millisecond)
		sent := time.Now()
		r.stream.Append(simnet.Create(at+int64(n+1), simnet.DID(n), "fund.at.endorse", "k", `{"uri":"quiet.example"}`))
		for reply := (struct{ Count int }{}); reply.Count <= n; {
			if err := r.Get("/endorsements?subject=quiet.example&limit=1", &reply); err != nil || time.Since(sent) > time.Minute {
				r.b.Fatalf("the endorsement did not show: %v", err)
			}
		}
		s.times = append(s.times, time.Since(sent))
	}
	return s
}

func (r run) records() (total int) {
	var report status.Report
	if err := r.Get("/status", &report); err != nil {
		r.b.Fatal(err)
	}
	for _, count := range report.Records {
		total += count
	}
	return total
}

// peakMB is zero on a system without /proc.
func (r run) peakMB() (mb int) {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", r.PID))
	_, peak, _ := strings.Cut(string(text), "VmHWM:")
	var kB int
	_, _ = fmt.Sscan(peak, &kB)
	return kB * 1024 / 1e6
}

func usedMemory(b *testing.B, redis *testkit.Redis) int {
	used, err := strconv.Atoi(redis.InfoMap(b.Context(), "memory").Item("Memory", "used_memory"))
	if err != nil {
		b.Fatal(err)
	}
	return used
}
