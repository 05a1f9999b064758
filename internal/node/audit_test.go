package node_test

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/app"
	"endorsed/internal/index"
	"endorsed/internal/node"
	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/testing/world"
	"endorsed/store"
)

// audit returns the members that each key lacks and should not have.
func (r *rig) audit() (drifts map[string]string, parts int) {
	r.t.Helper()
	drifts = map[string]string{}
	err := r.Audit(r.t.Context(), func(_ *index.KeyKind, drift record.Drift) error {
		drifts[drift.String()] += fmt.Sprint(drift.Missing, drift.Extra)
		parts++
		return nil
	})
	testkit.Must(r.t, err)
	return drifts, parts
}

func (r *rig) sadd(key string, members ...string) {
	r.t.Helper()
	testkit.Must(r.t, r.redis.SAdd(r.t.Context(), "endorse:"+key, members).Err())
}

func TestAnAuditFindsDriftButNotACommitThatTheNodeLacked(t *testing.T) {
	r := newRig(t, nodetest.Catalog(), endorsement(a, fern))
	r.sadd("dids:"+fern, c)
	r.sadd("by:"+a, fern)
	r.sadd("by:"+c, fern)
	r.put(endorsement(b, moss))
	r.sadd("dids:"+moss, b)
	r.sadd("by:"+b, moss)
	drifts, _ := r.audit()
	testkit.Equal(t, "drifts", drifts, map[string]string{"dids:" + fern: "[" + a + "] [" + c + "]", "by:" + c: "[] [" + fern + "]"})
}

func TestTheDriftOfALargeKeyComesInParts(t *testing.T) {
	var rows []record.Row
	for n := range 3000 {
		rows = append(rows, row(a, "fund.at.graph.endorse", fmt.Sprintf(`{"subject":"did:web:%0400d"}`, n)))
		rows[n] = withKey(rows[n].(record.Record), fmt.Sprint("k", n))
	}
	r := newRig(t, nodetest.Catalog(), rows...)
	for key, members := range nodetest.KeysOf(r.Index) {
		r.sadd(key, slices.Collect(maps.Keys(members))...)
	}
	drifts, _ := r.audit()
	testkit.Equal(t, "drifts of sound keys", drifts, map[string]string{})
	testkit.Must(t, r.redis.Del(t.Context(), "endorse:by:"+a).Err())
	r.sadd("by:"+a, simnet.DID(9))
	drifts, parts := r.audit()
	testkit.Equal(t, "keys, and parts of a thousand members", []int{len(drifts), parts}, []int{1, 4})
}

func withKey(r record.Record, rkey string) record.Record {
	r.Ref = record.NewRef(r.DID(), r.Collection(), syntax.RecordKey(rkey))
	return r
}

func TestACatalogWithoutKeysAuditsNothing(t *testing.T) {
	r := newRig(t, nodetest.CatalogOf(app.Choice{Apps: []string{"semble"}}))
	r.sadd("dids:"+fern, a)
	commands := r.cost(func() {
		drifts, _ := r.audit()
		testkit.Equal(t, "drifts", drifts, map[string]string{})
	})
	testkit.Equal(t, "commands", commands, 0)
}

func leading(choice app.Choice) node.Config {
	return node.Config{Catalog: nodetest.CatalogOf(choice), Role: node.Leader}
}

func publicKeys(t *testing.T, n *nodetest.Node) func() testkit.PublicKeys {
	return func() testkit.PublicKeys {
		keys, err := n.Redis.PublicKeys()
		testkit.Must(t, err)
		return keys
	}
}

func TestSetsAreInheritedByAStoreThatWasReadWithoutTheirApp(t *testing.T) {
	redis := testkit.StartRedis(t)
	redis.SAdd(t.Context(), "endorse:dids:"+fern, a, b)
	n := nodetest.Join(t, redis, leading(app.Choice{Apps: []string{"bsky"}}))
	readAll(n)
	n.Repair()
	n.Stop()
	n = nodetest.Join(t, redis, leading(app.Choice{}))
	n.Repair()
	testkit.Equal(t, "the sets until the repos are read", publicSets(t, n)(), sets{fern: {a, b}})
	readAll(n)
	n.Repair()
	testkit.Equal(t, "the sets then", publicSets(t, n)(), sets{})
}

func TestAKeyThatEmptiesDuringAnAuditIsStillRepaired(t *testing.T) {
	n := nodetest.Start(t, leading(app.Choice{}))
	n.Feed(endorse(a, fern))
	n.Redis.SAdd(t.Context(), "endorse:dids:"+fern, b)
	n.Redis.SAdd(t.Context(), "endorse:by:"+a, moss)
	readAll(n)
	testkit.Must(t, n.RepairKeys(t.Context(), func(record.Drift) { n.Feed(simnet.Delete(start+1, a, endorsements, "k")) }))
	testkit.Equal(t, "keys", publicKeys(t, n)(), testkit.PublicKeys{})
}

func profile(at int64, did, name string) []byte {
	return simnet.Create(at, did, world.Profile, "self", fmt.Sprintf(`{"displayName":%q,"description":"D","createdAt":"2026-01-01T00:00:00Z"}`, name))
}

func TestAnEditWritesAHashThatIsGoneInFull(t *testing.T) {
	n := nodetest.Start(t, leading(app.Choice{}))
	n.Feed(profile(start, a, "First"))
	n.Redis.Del(t.Context(), "endorse:actor:"+a)
	n.Feed(profile(start+1, a, "Second"))
	testkit.Equal(t, "keys", publicKeys(t, n)(), testkit.PublicKeys{"actor:" + a: {"displayName": "Second", "description": "D"}})
}

func TestAnEvictionHasEveryKeyRead(t *testing.T) {
	config := leading(app.Choice{})
	config.IdleSave = 100 * time.Millisecond
	n := nodetest.Join(t, testkit.StartPlain(t), config)
	var frames [][]byte
	for i := range 1200 { // more than a start reads, or takes in one batch
		frames = append(frames, profile(start, simnet.DID(i), "Name"))
	}
	n.Feed(frames...)
	n.Repair()
	read := n.Redis.Calls("hscan")
	housekeep(t, n)
	n.Redis.AwaitChores()
	testkit.Equal(t, "the hashes that a start reads", n.Redis.Calls("hscan")-read, 160)
	var last string
	for did := range n.Snapshot().Accounts() {
		last = did
	}
	n.Redis.HDel(t.Context(), "endorse:actor:"+last, "description")
	n.Redis.Set(t.Context(), "another app's", "key", 0)
	evict(t, n.Redis, "another app's")
	await(t, "keys", publicKeys(t, n), nodetest.KeysOf(n.Index))
}

func TestOnlyADaemonChangesTheLexiconsThatKeysDependOn(t *testing.T) {
	const titleOnly = `{"lexicon":1,"id":"org.hypercerts.claim.activity","defs":{"main":{"type":"record","key":"any",
		"record":{"type":"object","required":["title"],"properties":{"title":{"type":"string"}}}}}}`
	dir := t.TempDir()
	testkit.Must(t, os.WriteFile(filepath.Join(dir, "activity.json"), []byte(titleOnly), 0o600))
	first := nodetest.Start(t, leading(app.Choice{Lexicons: []string{dir}}))
	first.Feed(simnet.Create(start, a, world.Activity, "k", `{"title":"Alone"}`))
	readAll(first)
	first.Repair()
	testkit.Equal(t, "keys, and complete", fmt.Sprint(len(publicKeys(t, first)()), hasKey(t, first)()), "1 true")

	s, err := store.OpenRedis(first.Redis.URL, store.DefaultPrefix)
	testkit.Must(t, err)
	defer s.Close()
	cron, err := node.Open(s, node.Config{Catalog: nodetest.Catalog(), Role: node.Writer, CacheDir: t.TempDir()})
	testkit.Must(t, err)
	verifying := nodetest.Join(t, first.Redis, node.Config{})
	for _, err := range []error{cron.Run(t.Context(), func(context.Context) error { return nil }), verifying.CompareKeys(t.Context(), nil)} {
		if err == nil || !strings.Contains(err.Error(), "--lexicons") {
			t.Errorf("a command without the folder got %v", err)
		}
	}

	second := nodetest.Join(t, first.Redis, leading(app.Choice{}))
	testkit.Equal(t, "complete, until the next daemon has repaired the keys", hasKey(t, second)(), false)
	second.Repair()
	testkit.Equal(t, "keys, and complete", fmt.Sprint(len(publicKeys(t, second)()), hasKey(t, second)()), "0 true")
	await(t, "whether the first daemon has stopped writing", func() bool { return first.TryFeed(t.Context(), endorse(b, fern)) != nil }, true)
}
