package faults

import (
	"strings"
	"testing"
	"time"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/web/status"
)

// stalled sends more of the history to a daemon that cannot store it. The daemon
// must say why, keep its cursor, and go on answering with what it has stored.
func (r *rig) stalled(d *testkit.Daemon, reason string) {
	r.Helper()
	sets, cursor := r.endorsements(), r.last
	r.emit(endorsement(r.last + 1)) // so that the commit that fails has a set in it
	r.send(400)
	r.await(d, "all to be read", func(h status.Health) bool { return h.Stream.Cursor == r.last })
	if health := r.waiting(d, reason); health.Cursor != cursor {
		r.Errorf("the cursor moved from %d to %d", cursor, health.Cursor)
	}
	r.must(same("the waiting daemon", endorsementsOf(d), sets))
}

func TestRedisStopsAndStarts(t *testing.T) {
	r := newRig(t)
	daemon := r.midStream()
	r.redis.Stop()
	r.stalled(daemon, "Redis is away")
	r.redis.Start()
	r.finish(daemon)
	if reloads := r.health(daemon).Store.Reloads; reloads != 0 {
		t.Errorf("Redis lost nothing, and the index was loaded %d more times", reloads)
	}
}

func TestRedisIsFull(t *testing.T) {
	r := newRig(t)
	daemon := r.midStream()
	cursor := r.last
	r.do(r.redis, "CONFIG SET maxmemory 1")
	r.stalled(daemon, "Redis is full")
	// Redis lets a script that begins by deleting write all it likes, as a retry might.
	r.until("retries", func() bool { return r.stat("Errorstats", "errorstat_OOM") >= 4 || r.storedCursor() != cursor })
	if r.storedCursor() != cursor {
		t.Error("the daemon wrote past maxmemory")
	}
	r.do(r.redis, "CONFIG SET maxmemory 0")
	r.finish(daemon)
}

func TestRedisIsOverQuota(t *testing.T) {
	r := newRig(t)
	proxy := r.viaProxy()
	daemon := r.midStream()

	r.redis.AwaitBlocked(1)
	before := r.redis.Billed()
	for n := range 5000 {
		r.emit(simnet.Identity(r.last, simnet.DID(n)), simnet.Account(r.last, simnet.DID(n), ""))
	}
	r.emit(simnet.Identity(r.last+1, simnet.DID(0)))
	r.caughtUp(daemon)
	if cost := r.redis.Billed() - before; cost > 10 {
		t.Errorf("10,000 events about strangers took %d commands", cost)
	}

	cursor, began := r.storedCursor(), time.Now()
	proxy.Answer("ERR max requests limit exceeded. Limit: 500000, Usage: 500000")
	r.stalled(daemon, "command quota is used up")
	r.until("retries", func() bool { return proxy.Answered() >= 7 })
	if took := time.Since(began); took < time.Second { // a slow machine only makes this easier to meet
		t.Errorf("seven commands in %s is no backing off", took)
	}
	if r.storedCursor() != cursor {
		t.Error("the stored cursor moved")
	}
	proxy.Answer("")
	r.finish(daemon)
}

func TestAReplyIsLostAfterACommit(t *testing.T) {
	// The client library sends the commit again, or else the writer does.
	for name, options := range map[string]string{"resent": "", "planned again": "?max_retries=-1"} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			proxy := r.viaProxy()
			r.set("REDIS_URL", "redis://"+proxy.Addr+options)
			daemon := r.midStream()
			for lost := range int64(3) {
				proxy.LoseReply("evalsha")
				r.send(400)
				r.until("a lost reply", func() bool { return proxy.Lost() > lost })
				r.caughtUp(daemon)
			}
			r.finish(daemon)
			if reloads := r.health(daemon).Store.Reloads; reloads != 0 {
				t.Errorf("the index was loaded %d more times", reloads)
			}
		})
	}
}

func TestScriptsAreFlushed(t *testing.T) {
	r := newRig(t)
	daemon := r.midStream()
	r.do(r.redis, "SCRIPT FLUSH")
	r.do(r.redis, "CONFIG RESETSTAT")
	r.finish(daemon)
	if r.stat("Errorstats", "errorstat_NOSCRIPT") == 0 {
		t.Error("the daemon never missed its script")
	}
	if strings.Contains(daemon.Log(), "waiting") {
		t.Error("a flushed script is no reason to wait")
	}
}

func TestEvictionGivesAWarning(t *testing.T) {
	r := newRig(t, "--maxmemory", "1gb", "--maxmemory-policy", "allkeys-lru")
	daemon := r.midStream()
	r.logged(daemon, "eviction is on")
	r.await(daemon, "the policy", func(h status.Health) bool { return h.Store.Eviction == "allkeys-lru" })
	r.finish(daemon)
}
