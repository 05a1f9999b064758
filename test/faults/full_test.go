package faults

import (
	"fmt"
	"strings"
	"testing"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/web/status"
)

var spammer = simnet.DID(7)

// fillWithSpam has a writer store more than one commit can erase, and leaves Redis just over its limit.
func (r *rig) fillWithSpam() *testkit.Daemon {
	r.set("ENDORSED_ADMIN_TOKEN", "secret")
	daemon := r.midStream()
	for n := range 5000 {
		body := fmt.Sprintf(`{"uri":"spam%d.example","note":%q}`, n, strings.Repeat("x", 2000))
		r.emit(simnet.Create(r.last+1, spammer, "fund.at.endorse", fmt.Sprint(n), body))
	}
	r.caughtUp(daemon)
	r.do(r.redis, fmt.Sprint("CONFIG SET maxmemory ", r.stat("Memory", "used_memory")-3_000_000))
	return daemon
}

func TestABlockGoesAheadOfABatchThatIsStuck(t *testing.T) {
	for name, args := range map[string]func(*testkit.Daemon) []string{
		"by the command":     func(*testkit.Daemon) []string { return nil },
		"by the admin route": func(d *testkit.Daemon) []string { return []string{"--url", d.URL} },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			daemon := r.fillWithSpam()
			r.emit(endorsement(r.last + 1))
			for n := range 3000 { // more than the writer's queue holds
				r.emit(simnet.Create(r.last+1, spammer, "fund.at.endorse", fmt.Sprint("more", n), endorsing(strings.Repeat("x", 2000))))
			}
			r.waiting(daemon, "Redis is full; block the accounts")

			result := testkit.Run(r, r.env, append([]string{"block", spammer}, args(daemon)...)...)
			testkit.Equal(t, "the exit of block, which said "+result.Stderr, result.Code, 0)
			r.model.Apply(simnet.Account(r.last, spammer, "deleted"))
			r.caughtUp(daemon)
			testkit.Equal(t, "the spammer's rows", len(r.redis.Keys(r.Context(), "*r:at://"+spammer+"/*").Val()), 0)
			r.do(r.redis, "CONFIG SET maxmemory 0")
			r.finish(daemon)
		})
	}
}

func TestTheDeletionOfAnAccountGoesThroughWhileRedisIsFull(t *testing.T) {
	r := newRig(t)
	daemon := r.fillWithSpam()
	r.emit(simnet.Account(r.last+1, spammer, "deleted"))
	r.caughtUp(daemon)
	r.do(r.redis, "CONFIG SET maxmemory 0")
	r.finish(daemon)
}

func TestABlockThatRedisRefusesSaysWhatToDo(t *testing.T) {
	r := newRig(t)
	r.set("ENDORSED_ADMIN_TOKEN", "secret")
	proxy := r.viaProxy()
	daemon := r.midStream()
	proxy.Answer("ERR DB capacity quota exceeded")
	r.stalled(daemon, "Redis is full")
	result := testkit.Run(r, r.env, "block", spammer, "--url", daemon.URL)
	if result.Code == 0 || !strings.Contains(result.Stderr, "raise its limit for a moment, or delete its key endorse:db:log") {
		t.Errorf("block ended with %d and %q", result.Code, result.Stderr)
	}

	proxy.Answer("")
	r.do(r.redis, "DEL endorse:db:log")
	testkit.Equal(t, "the exit of block after that", testkit.Run(r, r.env, "block", spammer, "--url", daemon.URL).Code, 0)
	r.finish(daemon)
}

func TestAKillLosesNoDelayedEvent(t *testing.T) {
	r := newRig(t)
	daemon := r.writer("--author-max-commands", "50")
	busy := func(n int) {
		r.emit(simnet.Create(r.last+10e6, spammer, "app.certified.graph.follow", fmt.Sprint(n), `{}`))
	}
	r.last = timeOf(r.unsent[0]) - 3600e6
	for n, delayed := 0, 0; delayed == 0; n++ {
		busy(n)
		delayed = r.await(daemon, "the event to be stored or delayed", func(h status.Health) bool {
			return h.Cursor == r.last || h.Limited.Delayed == 1
		}).Limited.Delayed
	}
	busy(-1)
	r.emit(simnet.Identity(r.last+60e6, simnet.DID(100)))
	r.await(daemon, "all to be read", func(h status.Health) bool { return h.Stream.Cursor == r.last })
	daemon.Kill()

	daemon = r.writer()
	r.caughtUp(daemon)
	testkit.Equal(t, "the rows", len(r.redis.Keys(r.Context(), "*r:at://"+spammer+"/*").Val()), len(r.model.Records()))
}
