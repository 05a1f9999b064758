package bench

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/web/status"
)

// BenchmarkCrowds gives the daemon's memory under each crowd, and how it serves others meanwhile.
func BenchmarkCrowds(b *testing.B) {
	memory := cmp.Or(*limit, deployedLimit(b))
	table("Crowds, GOMEMLIMIT="+memory, "Crowd", "Clients", "Binary", "Peak RssAnon",
		"Small requests answered", "Slowest /health", "Slowest other", "Slowest event", "The crowd got", "Notes")
	type binary struct{ name, path string }
	binaries := []binary{{name: "today's"}}
	if *baseline != "" {
		binaries = append(binaries, binary{"baseline", *baseline})
	}
	for _, c := range slices.Concat(slowCrowds(), promptCrowds()) {
		for _, addresses := range c.spreads {
			name := c.name
			if addresses > 1 {
				name += fmt.Sprintf(", from %d addresses", addresses)
			}
			if !chosen(name) {
				continue
			}
			for _, binary := range binaries {
				t := &trial{rig: newRig(b, nil), keys: map[string]int{}}
				t.binary, t.limit, t.env = binary.path, memory, []string{"ENDORSED_CLIENT_IP_HEADER=" + addressHeader}
				row(name, "%d | %s | %s", c.clients, binary.name, t.run(c, addresses))
			}
		}
	}
}

// A trial is one crowd on one daemon. Once that has started, its failures go in the row.
type trial struct {
	*rig
	clock int64          // the time of the last frame
	keys  map[string]int // the next record key of each collection
	notes []string

	merges, killed bool
}

func (t *trial) note(format string, args ...any) {
	t.notes = append(t.notes, fmt.Sprintf(format, args...))
}

// run returns the cells from the peak on.
func (t *trial) run(c crowd, addresses int) string {
	defer t.close()
	t.start()
	if c.prepare != nil {
		c.prepare(t)
	}
	runtime.GC() // or the frames' garbage would be collected on the daemon's time
	// Small requests share the address of a crowd that has only one.
	own := address(0)
	if addresses > 1 {
		own = address(addresses)
	}
	var healths, others, events, got tally
	peak, _ := t.peaksDuring(func() {
		defer every(10*time.Millisecond, t.killIfTooLarge)()
		defer t.keepAsking(own, &healths, call{path: "/health"})()
		defer t.keepAsking(own, &others, smallCalls...)()
		defer every(100*time.Millisecond, func() {
			events.time(func() string { return t.send(t.creates(1, "", likeCollection, like)) })
		})()
		t.release(c, addresses, &got)
	})

	if t.merges {
		t.note("%d look-ups", t.directory.lookups.Load())
	}
	for i, probes := range []*tally{&healths, &others, &events} {
		if probes.counts[fine] < probes.total {
			t.note("%s: %s", []string{"/health", "other small requests", "events"}[i], probes)
		}
	}
	if t.killed {
		t.note("killed past %d MB", machineBytes/1_000_000)
	} else if t.send(t.creates(1, "", likeCollection, like)) != fine {
		t.note("dead or hung afterwards")
	}
	return fmt.Sprintf("%.0f MB | %d of %d | %.0f ms | %.0f ms | %.0f ms | %s | %s", peak, healths.counts[fine]+others.counts[fine],
		healths.total+others.total, ms(healths.slowest), ms(others.slowest), ms(events.slowest), &got, strings.Join(t.notes, "; "))
}

// killIfTooLarge does what the deployed machine would.
func (t *trial) killIfTooLarge() {
	if statusMB(t.proc("status"), "RssAnon") > machineBytes/1e6 {
		t.killed = true
		t.Kill()
	}
}

// address is only ever named in a header.
func address(n int) string { return fmt.Sprintf("192.0.2.%d", 1+n) }

// release returns when all of a crowd's clients have ended.
func (t *trial) release(c crowd, addresses int, got *tally) {
	var acts []func(net.Conn, *tally)
	for n := range addresses {
		acts = append(acts, c.act(address(n)))
	}
	var clients sync.WaitGroup
	for n := range c.clients {
		clients.Go(func() { t.visit(acts[n%addresses], got) })
		if n%10 == 9 {
			time.Sleep(time.Millisecond) // or a small request would wait here, between its dial and its write
		}
	}
	clients.Wait()
}

func (t *trial) visit(act func(net.Conn, *tally), got *tally) {
	const patience = 40 * time.Second
	conn, err := net.DialTimeout("tcp", t.host(), patience)
	if err != nil {
		got.count("no connection")
		return
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(patience))
	act(conn, got)
}

var smallCalls = []call{
	{path: "/endorsements?subject=fern.example"}, post("/endorsements/counts", vars{"subjects": []string{"fern.example"}}),
	graphQL(`{ networkCosmikCard { totalCount edges { node { uri cid } } } }`, nil),
}

// keepAsking makes some calls in turn, each on a new connection.
func (t *trial) keepAsking(address string, got *tally, calls ...call) (stop func()) {
	return every(50*time.Millisecond, func() { t.visit(once(calls[got.total%len(calls)], "")(address), got) })
}

func (t *trial) tick() int64 {
	t.clock = max(t.clock+1, time.Now().UnixMicro())
	return t.clock
}

// creates returns the frames of some equal records. Without a DID, each has another author.
func (t *trial) creates(count int, did, collection, body string) (frames [][]byte) {
	for range count {
		key := t.keys[collection]
		t.keys[collection]++
		frames = append(frames, simnet.Create(t.tick(), cmp.Or(did, simnet.Actor(seed, key)), collection, fmt.Sprint(key), body))
	}
	return frames
}

// send waits until the cursor has passed the newest frames. A busy author's may wait for a minute.
func (t *trial) send(frames [][]byte) (outcome string) {
	t.jetstream.Append(frames...)
	for going := lasting(90 * time.Second); going(); time.Sleep(2 * time.Millisecond) {
		var h status.Health
		if err := t.Get("/health", &h); errors.Is(err, syscall.ECONNREFUSED) {
			break
		}
		if h.Cursor >= t.clock {
			return fine
		}
	}
	return none
}

// fill is send for what a crowd needs.
func (t *trial) fill(frames [][]byte) {
	if t.send(frames) != fine {
		t.note("the crowd's records were not all taken")
	}
	t.settle()
}

// A tally counts outcomes, and has the longest time of those that were timed.
type tally struct {
	mu      sync.Mutex
	counts  map[string]int
	total   int
	slowest time.Duration
}

func (t *tally) count(outcome string) { t.add(outcome, 0) }

func (t *tally) time(work func() (outcome string)) string {
	began := time.Now()
	outcome := work()
	t.add(outcome, time.Since(began))
	return outcome
}

func (t *tally) add(outcome string, took time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	t.counts[outcome]++
	t.total++
	t.slowest = max(t.slowest, took)
}

func (t *tally) String() string {
	var parts []string
	for _, outcome := range slices.Sorted(maps.Keys(t.counts)) {
		parts = append(parts, fmt.Sprintf("%d × %s", t.counts[outcome], outcome))
	}
	if t.slowest > 0 {
		parts = append(parts, fmt.Sprintf("the slowest in %.0f ms", ms(t.slowest)))
	}
	return strings.Join(parts, ", ")
}
