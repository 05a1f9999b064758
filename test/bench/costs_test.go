package bench

import (
	"bufio"
	"fmt"
	"net"
	"testing"
	"time"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

// BenchmarkCosts measures what ingest asks of Redis and of memory, and how it bears distance and readers.
func BenchmarkCosts(b *testing.B) {
	s := ofEvents(*events)
	table(fmt.Sprintf("Costs, %d events", *events), "Measure", "Result")
	r := newRig(b, s.labels)
	reference := roundTrips(b, testkit.StartRedis(b).Addr)
	row("Reference: one round trip an event", "%.0f/s", reference)

	empty, billed := r.redisStat("Memory", "used_memory"), r.redis.Billed()
	r.start()
	rate := r.ingest(s.frames)
	r.settle()
	records := r.records()
	row("Ingest", "%.0f/s, %.1f× the reference", rate, rate/reference)
	row("Records", "%d, in %.2f commands each", records, float64(r.redis.Billed()-billed)/float64(records))
	row("Peak RSS after ingest", "%.0f MB", r.peakMB())
	row("Redis memory", "%d bytes a record", (r.redisStat("Memory", "used_memory")-empty)/records)
	row("Event to readable, when quiet", "p99 %s", r.readable().p99())
	r.Stop()

	r.dropCache()
	billed = r.redis.Billed()
	took := r.start()
	row("Cold start", "%.2f s, %d commands, peak RSS %.0f MB", took.Seconds(), r.redis.Billed()-billed, r.peakMB())
	r.close()

	measureDistant(b, s, rate)
	measureBusy(b, s)
}

func measureDistant(b *testing.B, s stream, near float64) {
	r := newRig(b, s.labels)
	defer r.close()
	proxy := testkit.StartProxy(b, r.redis.Addr)
	proxy.SetDelay(5 * time.Millisecond)
	r.start("--redis-url", "redis://"+proxy.Addr)
	rate := r.ingest(s.frames)
	row("Ingest, Redis 5 ms away", "%.0f/s, %.2f of the above", rate, rate/near)
}

func measureBusy(b *testing.B, s stream) {
	r := newRig(b, s.labels)
	r.start()
	stop := startLoad(b, r.host(), r.requests(byAuthors))
	defer stop() // before the daemon is killed, or the readers' errors would bury that of the ingest
	rate := r.ingest(s.frames)
	got := stop()
	row("Both at once", "ingest %.0f/s; %s %.0f/s, p99 %s; peak RSS %.0f MB", rate, byAuthors.name, got.rate(), got.p99(), r.peakMB())
}

// readable times lone endorsements from the socket until a read counts them.
func (r *rig) readable() (s sample) {
	at := r.health().Cursor
	for n := range 200 {
		time.Sleep(15 * time.Millisecond)
		sent := time.Now()
		r.jetstream.Append(simnet.Create(at+int64(n+1), simnet.DID(n), "fund.at.endorse", "k", `{"uri":"quiet.example"}`))
		for reply := (struct{ Count int }{}); reply.Count <= n; {
			if err := r.Get("/endorsements?subject=quiet.example&limit=1", &reply); err != nil || time.Since(sent) > time.Minute {
				r.b.Fatalf("the endorsement did not show: %v", err)
			}
		}
		s.times = append(s.times, time.Since(sent))
	}
	return s
}

// roundTrips is the reference for ingest: one small script for each event, one at a time.
func roundTrips(b *testing.B, address string) float64 {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		b.Fatal(err)
	}
	defer conn.Close()
	const script = `redis.call('SADD',KEYS[1],ARGV[1]) redis.call('SET',KEYS[2],ARGV[1]) return 1`
	replies, start, count := bufio.NewReader(conn), time.Now(), 0
	for going := lasting(2 * time.Second); going(); count++ {
		fmt.Fprintf(conn, "EVAL %q 2 set%d cursor %d\r\n", script, count%5000, count)
		if reply, err := replies.ReadString('\n'); reply != ":1\r\n" {
			b.Fatalf("Redis answered %q, %v", reply, err)
		}
	}
	return float64(count) / time.Since(start).Seconds()
}
