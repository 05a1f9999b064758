package faults

import (
	"slices"
	"strings"
	"testing"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

func TestRedisRestartsFromAnOlderSnapshot(t *testing.T) {
	r := newRig(t)
	daemon, replica := r.midStream(), r.replica()
	r.do(r.redis, "SAVE")
	r.send(1000)
	r.agree(daemon, replica)
	r.redis.Kill()
	r.redis.Start()
	// The stream is quiet, so no refused commit gives the loss away.
	r.reloaded(daemon)
	r.reloaded(replica)
	r.agree(daemon, replica)
	r.finish(daemon, replica)
}

// This Jetstream replays all to a client without a cursor. TestABackfillRefillsAFlushedRedis needs no replay.
func TestRedisIsFlushed(t *testing.T) {
	r := newRig(t)
	daemon, replica := r.midStream(), r.replica()
	r.send(1000)
	r.caughtUp(daemon)
	r.do(r.redis, "FLUSHALL")
	r.finish(daemon, replica)
	r.reloaded(daemon)
	r.reloaded(replica)
}

func TestAKeyOfTheWrongTypeGivesWay(t *testing.T) {
	r := newRig(t)
	daemon := r.midStream()
	r.emit(simnet.Create(r.last+1, simnet.DID(2), "fund.at.endorse", "k", endorsing("fern.example")))
	r.caughtUp(daemon)
	r.do(r.redis, "SET endorse:dids:fern.example text")
	r.emit(endorsement(r.last + 1))
	r.finish(daemon)
}

func TestAScriptFailsHalfWay(t *testing.T) {
	for _, ending := range []string{"retried", "killed"} {
		t.Run(ending, func(t *testing.T) {
			r := newRig(t)
			daemon := r.midStream()
			sets := r.endorsements()
			r.do(r.redis, "ACL SETUSER default -mset") // the sets are written, and then the rows are not
			r.stalled(daemon, "script")
			r.until("sets that are ahead of the rows", func() bool { return same("Redis", r.redis.Sets, sets) != nil })
			if ending == "killed" {
				r.killOutright(daemon)
			}
			r.do(r.redis, "ACL SETUSER default +mset")
			if ending == "killed" {
				// With no stream to repeat the commit, the sets must go back to the rows.
				idle := testkit.Serve(t, r.env)
				r.logged(idle, "repairing public keys")
				testkit.Eventually(t, func() error { return same("Redis", r.redis.Sets, sets) })
				idle.Kill()
				daemon = r.writer()
			}
			r.finish(daemon)
		})
	}
}

func TestTheLogOrTheHeadIsDamaged(t *testing.T) {
	for name, command := range map[string]string{
		"log of the wrong type":  "SET endorse:db:log text",
		"stray entry in the log": "XADD endorse:db:log * some thing",
		"log evicted":            "DEL endorse:db:log",
		"head of the wrong type": "COPY endorse:db:log endorse:db:head REPLACE",
		"head evicted":           "DEL endorse:db:head",
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			daemon := r.midStream()
			r.do(r.redis, command)
			r.finish(daemon)
			if reloads := r.health(daemon).Store.Reloads; reloads > 1 {
				t.Errorf("the index was loaded %d more times", reloads)
			}
		})
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	r := newRig(t)
	daemon := r.midStream()
	cursor := r.last
	r.do(r.redis, "SET endorse:db:format 3")
	r.send(100)
	if code := daemon.Exited(); code != 2 || !strings.Contains(daemon.Log(), "upgrade endorsed") {
		t.Errorf("a running daemon exited %d", code)
	}
	for _, verb := range []string{"serve", "serve --read-only", "backfill", "export"} {
		r.refuses(verb, `it has format "3"`, "upgrade endorsed")
	}
	if r.redis.Get(t.Context(), "endorse:db:format").Val() != "3" || r.storedCursor() != cursor {
		t.Error("the store was written to")
	}
	r.do(r.redis, "SET endorse:db:format 2")
	r.finish(r.writer())
}

const password = "hunter2"

// refuses runs a verb that must fail on its settings, saying each text and no password.
func (r *rig) refuses(verb string, texts ...string) {
	r.Helper()
	result := testkit.Run(r, r.env, strings.Fields(verb)...)
	unsaid := slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(result.Stderr, text) })
	if result.Code != 2 || unsaid || strings.Contains(result.Stdout+result.Stderr, password) {
		r.Errorf("%s exited %d, want 2 and %q without the password:\n%s", verb, result.Code, texts, result.Stderr)
	}
}
