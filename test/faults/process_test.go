package faults

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"endorsed/internal/testing/testkit"
	"endorsed/internal/web/status"
)

func TestKillsAtRandomPoints(t *testing.T) {
	r := newRig(t)
	r.unsent = history(6000)
	// A slow way to Redis keeps commits in flight.
	r.viaProxy().SetDelay(2 * time.Millisecond)
	daemon, rng, interrupted := r.midStream(), rand.New(rand.NewPCG(seed, 0)), 0
	for len(r.unsent) > 0 {
		burst := r.unsent[:min(200+rng.IntN(600), len(r.unsent))]
		point := timeOf(burst[rng.IntN(len(burst))])
		r.send(len(burst))
		r.await(daemon, "the point of the kill", func(h status.Health) bool { return h.Stream.Cursor >= point })
		r.send(50) // so that even a kill that comes late finds work under way
		daemon.Kill()
		if r.storedCursor() < r.last {
			interrupted++
		}
		daemon = r.writer()
	}
	if interrupted == 0 {
		t.Error("no kill came before all was stored")
	}
	r.finish(daemon)
}

func TestAKillBeforeTheFirstEventLeavesNoHole(t *testing.T) {
	r := newRig(t)
	daemon := r.writer()
	r.await(daemon, "a connection", func(h status.Health) bool { return h.Stream.State == "connected" })
	daemon.Kill()
	missed := time.Now().UnixMicro()
	r.emit(endorsement(missed))
	r.agree(r.writer())

	// Without a cursor the real Jetstream starts at its tip, and this one at its start.
	dials := r.stream.Dials()
	if from, _ := strconv.ParseInt(dials[len(dials)-1].Get("cursor"), 10, 64); dials[0].Has("cursor") || from == 0 || from > missed {
		t.Errorf("an event at %d needs a cursor before it, and the dials were %v", missed, dials)
	}
}

func TestSIGTERMStoresWhatWasRead(t *testing.T) {
	r := newRig(t)
	daemon := r.midStream()
	r.do(r.redis, "CLIENT PAUSE 120000 WRITE")
	r.send(300)
	r.await(daemon, "all to be read", func(h status.Health) bool { return h.Stream.Cursor == r.last })
	if r.storedCursor() == r.last {
		t.Fatal("nothing was left to drain")
	}
	code := make(chan int, 1)
	go func() { code <- daemon.Stop() }()
	r.until("the daemon to leave the stream", func() bool { return r.stream.Connections() == 0 })
	r.do(r.redis, "CLIENT UNPAUSE")
	if code := <-code; code != 0 {
		t.Errorf("exit code %d", code)
	}
	r.agree()
	r.finish(r.writer())
}

func TestSIGTERMWhileRedisIsAwayLosesNothing(t *testing.T) {
	r := newRig(t)
	daemon := r.midStream()
	r.redis.Stop()
	r.send(300)
	r.await(daemon, "all to be read", func(h status.Health) bool { return h.Stream.Cursor == r.last })
	if code := daemon.Stop(); code != 0 {
		t.Errorf("exit code %d", code)
	}
	r.logged(daemon, "changes not stored")

	daemon = testkit.Serve(t, r.env, "--jetstream-url", r.stream.URL)
	if r.waiting(daemon, "Redis is away").Ready || daemon.Get("/endorsements/top", &struct{}{}) == nil {
		t.Error("a daemon that has loaded nothing gives answers")
	}
	r.redis.Start()
	r.finish(daemon)
}
