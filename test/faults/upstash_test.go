package faults

import (
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

// newUpstashRig is behind the stand-in even without TEST_UPSTASH, which puts every rig there.
func newUpstashRig(t *testing.T) *rig {
	r := newRig(t)
	if r.redis.Upstash == nil {
		r.redis.Kill()
		r.redis = testkit.StartUpstash(t)
		r.set("REDIS_URL", r.redis.URL)
	}
	return r
}

func TestLargeRecordsStopNoStartOrReplicaOrExport(t *testing.T) {
	r := newUpstashRig(t)
	daemon, replica := r.midStream(), r.replica()
	for _, deleting := range []bool{false, true} {
		for n := range 14 {
			r.emit(simnet.Create(r.last+1, simnet.DID(n), activities, "large", padded(900_000)))
			if deleting { // a delete reads the body for its remains
				r.emit(simnet.Delete(r.last+1, simnet.DID(n), activities, "large"))
			}
		}
		r.agree(daemon, replica)
		testkit.Equal(t, "the exit code of an export", testkit.Run(t, r.env, "export").Code, 0)
		daemon.Kill()
		daemon = r.writer()
	}
	r.finish(daemon, replica)
	testkit.Equal(t, "the replica's reloads", r.health(replica).Store.Reloads, 0)
}

func TestAReplicaInThePastChangesNothing(t *testing.T) {
	r := newUpstashRig(t)
	daemon, reader := r.midStream(), r.replica()
	r.redis.Upstash.Freeze()
	r.send(1000)
	r.agree(daemon, reader) // queries, the log's follower and a fresh load

	daemon.Kill()
	restarted := r.writer() // and its audit
	r.finish(restarted, reader)
	if r.redis.Upstash.Stale.Load() == 0 {
		t.Error("no read went to the replica")
	}
	for _, d := range []*testkit.Daemon{restarted, reader} {
		testkit.Equal(t, "reloads", r.health(d).Store.Reloads, 0)
	}
	testkit.Equal(t, "whether it repaired keys", strings.Contains(restarted.Log(), "repairing public keys"), false)
}

func TestTheStartRepairsSetsWithoutZUNION(t *testing.T) {
	r := newUpstashRig(t)
	r.midStream().Kill()
	r.do(r.redis, "SADD endorse:dids:stray.example did:web:nobody.example")
	for subject := range r.endorsements() {
		r.must(r.redis.Del(t.Context(), "endorse:dids:"+subject).Err())
		break
	}
	r.redis.Upstash.Freeze()
	daemon := r.writer()
	r.logged(daemon, "keys=2")
	r.agree(daemon)
	testkit.Equal(t, "ZUNIONs that ran", r.redis.Calls("zunion"), 0)
}

func TestTheDailyLimitIsWaitedOut(t *testing.T) {
	r := newUpstashRig(t)
	proxy := r.viaProxy()
	daemon := r.midStream()
	proxy.Answer("ERR max daily request limit exceeded. Limit: 10000, Usage: 10000")
	r.stalled(daemon, "daily command quota is used up")
	proxy.Answer("")
	r.finish(daemon)
}

func TestTheStandInGivesPlainReadsOfEachTypeToItsReplica(t *testing.T) {
	r := newUpstashRig(t)
	r.redis.Upstash.Freeze()
	for _, write := range []string{"SADD set a", "ZADD sorted 1 a", "HSET hash a b"} {
		r.do(r.redis, write)
	}
	client, ctx := redis.NewClient(&redis.Options{Addr: r.redis.Addr, DisableIdentity: true}), t.Context()
	defer client.Close()
	for _, scan := range []*redis.ScanCmd{client.SScan(ctx, "set", 0, "", 0), client.ZScan(ctx, "sorted", 0, "", 0), client.HScan(ctx, "hash", 0, "", 0)} {
		members, _, err := scan.Result()
		r.must(err)
		testkit.Equal(t, scan.Name(), members, nil)
	}
	testkit.Equal(t, "exists", client.Exists(ctx, "set").Val(), 0)
	testkit.Equal(t, "the replica's answers", r.redis.Upstash.Stale.Load(), 4)
}
