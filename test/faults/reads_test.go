package faults

import (
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/web/status"
)

// subscribed returns a socket whose subscription has begun, since a later query on it is answered.
func (r *rig) subscribed(d *testkit.Daemon) socket {
	r.Helper()
	s := r.socket(d)
	s.send("events", `subscription { recordEvents(collection: "org.hypercerts.claim.activity") { record } }`)
	s.send("query", `{ orgHypercertsClaimActivity(first: 1) { edges { node { contributors { contributionWeight } } } } }`)
	if id, payload := s.next(); id != "query" || !strings.Contains(payload, "contributionWeight") || strings.Contains(payload, "errors") {
		r.Fatalf("the socket answered %s with %s", id, payload)
	}
	return s
}

func (r *rig) isToldOfARecord(s socket) {
	r.Helper()
	body := padded(10_000)
	r.emit(simnet.Create(r.last+1, simnet.DID(2), activities, "news", body))
	id, payload := s.next()
	testkit.Equal(r, "the event", id+" "+payload, `events {"data":{"recordEvents":{"record":`+body+`}}}`)
}

func TestReadsCostNoCommand(t *testing.T) {
	r := newCacheRig(t)
	daemon := r.resumes()
	r.closeHistory()
	r.caughtUp(daemon)
	r.stop(daemon, 0)

	// A replica has no chores, which would be counted too.
	replica := r.cached("--read-only")
	r.redis.AwaitBlocked(1)
	before := r.redis.Billed()
	r.reader(replica).answers(0)
	r.subscribed(replica)
	for _, path := range []string{"/health", "/ready", "/status", "/metrics"} {
		r.reader(replica).get(path)
	}
	testkit.Equal(t, "commands", r.redis.Billed()-before, 0)
	r.stop(replica, 0)

	readRecords := func() bool {
		return slices.ContainsFunc(r.redis.SlowLogGet(t.Context(), -1).Val(), func(c redis.SlowLog) bool {
			return strings.EqualFold(c.Args[0], "mget") && strings.Contains(strings.Join(c.Args, " "), ":row:r:")
		})
	}
	daemon = r.resumes()
	r.isToldOfARecord(r.subscribed(daemon))
	testkit.Equal(t, "whether an event's record was read from Redis", readRecords(), false)
	r.replica()
	testkit.Equal(t, "whether a load's records were", readRecords(), true)
}

func TestEveryReadIsAnsweredInFullWhileRedisIsAway(t *testing.T) {
	r := newRig(t)
	daemon := r.midStream()
	follower := r.replica()
	r.send(600)
	r.closeHistory()
	r.caughtUp(daemon)
	r.caughtUp(follower)
	loaded, witness := r.replica(), r.replica()
	r.must(r.check(witness))
	want := r.reader(witness).answers(0)

	// None of these has been asked anything, so none has an answer at hand.
	r.redis.Stop()
	for _, d := range []*testkit.Daemon{daemon, follower, loaded} {
		r.await(d, "a wait for Redis", func(h status.Health) bool { return h.Store.State == "waiting" })
		client := r.reader(d)
		client.gets(want, 0)
		testkit.Equal(t, "refusals", client.refusals, 0)
	}
	subscriber := r.subscribed(daemon)
	r.redis.Start()
	r.isToldOfARecord(subscriber)
}
