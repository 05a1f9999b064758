package faults

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	"endorsed/internal/testing/promised"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/web/status"
)

// A keyRig has a complete store, and a stream whose every burst both adds to and takes from each kind of key.
type keyRig struct {
	*rig
	people  *crowd
	labeler *simnet.Labeler
	daemon  *testkit.Daemon
	rng     *rand.Rand
	bursts  int
	seq     int64 // of the last label
}

func newKeyRig(r *rig) *keyRig {
	k := &keyRig{rig: r, people: newCrowd(r.T), labeler: simnet.StartLabeler(r, simnet.DID(99)), rng: rand.New(rand.NewPCG(seed, 0))}
	for _, account := range k.people.accounts {
		account.Put("fund.at.endorse", "k", endorsing("fern.example"))
	}
	k.people.PLC.Intercept(func(w http.ResponseWriter, req *http.Request) bool {
		return strings.HasSuffix(req.URL.Path, k.labeler.DID) && json.NewEncoder(w).Encode(k.labeler.Document()) == nil
	})
	k.label()
	r.set("ENDORSED_LABELER", k.labeler.DID)
	first := r.backfiller(k.people)
	r.completes(12)
	first.Stop() // its repairs would replace the stream's records with those of the repos
	k.start()
	k.burst(0)
	k.settles()
	return k
}

func (k *keyRig) start() { k.daemon = k.writer(k.people.Flags()...) }

func (k *keyRig) anyone() string {
	return string(k.people.accounts[k.rng.IntN(len(k.people.accounts))].DID)
}

func (k *keyRig) label() {
	cts := time.Date(2026, 1, 1, 0, 0, int(k.seq), 0, time.UTC).Format(time.RFC3339)
	k.seq = k.labeler.Emit(simnet.Label{URI: k.anyone(), Val: "standard", CTS: cts}, simnet.Label{URI: k.anyone(), Val: "standard", CTS: cts, Neg: true})
}

// burst sends some records for everyone, of which there are more with extra.
func (k *keyRig) burst(extra int) {
	k.bursts++
	var frames [][]byte
	at := max(k.last, time.Now().UnixMicro())
	write := func(did, collection, rkey, body string) {
		at++
		frames = append(frames, simnet.Create(at, did, collection, rkey, body))
	}
	for i, account := range k.people.accounts {
		did := string(account.DID)
		write(did, "fund.at.endorse", "moving", endorsing(fmt.Sprintf("site%d-%d.example", k.bursts, k.rng.IntN(3))))
		write(did, "app.bsky.actor.profile", "self", fmt.Sprintf(`{%q:"Text %d"}`, []string{"displayName", "description"}[k.rng.IntN(2)], k.bursts))
		for range 2 + extra {
			created := time.Date(2026, 1, 1, k.bursts, i, k.rng.IntN(60), 0, time.UTC).Format(time.RFC3339)
			write(did, activities, fmt.Sprint(k.rng.IntN(6+extra)), fmt.Sprintf(`{"title":"Reef","shortDescription":"A claim","createdAt":%q}`, created))
		}
		write(did, activities, "last", `{"title":"Reef","shortDescription":"A claim","createdAt":"2026-01-01T00:00:00Z"}`)
		at++
		frames = append(frames, simnet.Delete(at, did, activities, fmt.Sprint(k.rng.IntN(6))))
	}
	k.emit(frames...)
	k.label()
}

// prune only deletes. A burst needs no command that removes from a feed or a hash, since it may write those anew.
func (k *keyRig) prune() {
	did := k.anyone()
	k.emit(
		simnet.Delete(k.last+1, did, "fund.at.endorse", "moving"), simnet.Delete(k.last+2, did, "app.bsky.actor.profile", "self"),
		simnet.Delete(k.last+3, did, activities, "last"),
	)
}

// vouched compares the keys if "complete" vouches for them and the daemon answers for the same commit. It reports whether it did.
func (k *keyRig) vouched(d *testkit.Daemon) bool {
	k.Helper()
	// Only a commit sets the key, and each moves the head. So if both are the same afterwards, they were throughout.
	state := func() string {
		return fmt.Sprint(k.redis.MGet(k.Context(), "endorse:complete", "endorse:db:head").Val())
	}
	before := state()
	held, err := k.redis.PublicKeys()
	k.must(err)
	if before != state() || before != "[1 "+k.health(d).Store.Head+"]" {
		return false
	}
	err = k.compareKeys(d, held)
	if before != "[1 "+k.health(d).Store.Head+"]" {
		return false
	}
	if err != nil {
		k.Fatalf("endorse:complete exists, but %v", err)
	}
	return true
}

// settles watches the keys until all that was sent is stored and vouched for.
func (k *keyRig) settles() {
	k.Helper()
	k.until("complete keys after all events", func() bool {
		var report status.Report
		k.must(k.daemon.Get("/status", &report))
		done := report.Cursor >= k.last
		for _, labeler := range report.Labelers {
			done = done && labeler.Cursor == k.seq
		}
		return k.vouched(k.daemon) && done
	})
}

// kill looks at what the daemon leaves, and has the next find another history: what was not stored never comes again.
func (k *keyRig) kill(lift func()) {
	k.Helper()
	k.killOutright(k.daemon)
	lift()
	if k.hasKey() {
		reader := k.replica()
		k.until("a comparison", func() bool { return k.vouched(reader) })
		reader.Kill()
	}
	k.stream = simnet.StartJetstream(k)
	k.burst(0)
	k.start()
}

func (k *keyRig) errors() (count int) {
	for name := range k.redis.InfoMap(k.Context(), "errorstats").Val()["Errorstats"] {
		count += k.stat("Errorstats", name)
	}
	return count
}

// refuse has Redis refuse a command, or with "memory" all that take some. It returns once a commit has met that.
func (k *keyRig) refuse(what string) (lift func()) {
	k.Log("refusing", what)
	impose, undo := "ACL SETUSER default -"+what, "ACL SETUSER default +"+what
	if what == "memory" {
		impose, undo = "CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0"
	}
	before := k.errors()
	k.do(k.redis, impose)
	if what == "zrem" || what == "hdel" {
		k.prune()
	} else {
		k.burst(0)
	}
	k.until("a refusal", func() bool { return k.errors() > before })
	return func() { k.do(k.redis, undo) }
}

const refusals = "memory sadd srem zadd zrem hset hdel mset"

func TestCompleteIsNeverSetBesideAKeyThatARefusedCommitAndAKillLeftWrong(t *testing.T) {
	k := newKeyRig(newRig(t))
	for what := range strings.FieldsSeq(refusals + " xadd") {
		k.kill(k.refuse(what))
		k.settles()
	}
}

// No start comes between a refusal and the comparison, since its check would repair a small store anyway.
func TestTheKeysAreRightAfterARefusedCommitIsPlannedAgainWithMoreEvents(t *testing.T) {
	k := newKeyRig(newRig(t))
	retry := func(what string) {
		lift := k.refuse(what)
		k.vouched(k.daemon)
		k.burst(0)
		lift()
	}
	for what := range strings.FieldsSeq(refusals) {
		retry(what)
		k.settles()
		k.daemon.Stop() // or its pauses would double with each refusal
		k.start()
		k.settles()
	}
	retry("xadd") // a commit that the log lacks may count as a gap, which this daemon does not repair
	k.caughtUp(k.daemon)
	testkit.Eventually(t, func() error { return k.checkKeys(k.daemon) })
}

func TestCompleteIsNeverSetBesideAKeyThatAKillLeftWrong(t *testing.T) {
	r := newUpstashRig(t)
	k := newKeyRig(r)
	upstash := r.redis.Upstash
	for round := range 4 {
		refused, scripts := upstash.Refused.Load(), r.redis.Calls("evalsha")
		if round%2 == 1 { // a commit's keys then go ahead of it in parts
			upstash.Limit.Store(24 << 10)
		}
		k.burst(30)
		r.until("a refusal", func() bool { return round%2 == 0 || upstash.Refused.Load() > refused })
		point := scripts + 1 + k.rng.IntN(3)
		r.until("the point of the kill", func() bool { return r.redis.Calls("evalsha") >= point || r.storedCursor() >= r.last })
		k.kill(func() { upstash.Limit.Store(10 << 20) })
		k.settles()
	}
	held, err := r.redis.PublicKeys()
	r.must(err)
	for _, kind := range promised.Kinds {
		if len(promised.Only(held, kind)) == 0 {
			t.Errorf("a weak test: there is no key of the kind %s", kind)
		}
	}
}

func TestCompleteGoesEvenIfTheRefusedCommandIsOneThatRetractsIt(t *testing.T) {
	k := newKeyRig(newRig(t))
	k.kill(k.refuse("del"))
	k.settles()
}
