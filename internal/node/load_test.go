package node_test

import (
	"errors"
	"io"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/app"
	"endorsed/internal/index"
	"endorsed/internal/index/segment"
	"endorsed/internal/ingest"
	"endorsed/internal/node"
	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
	"endorsed/store"
)

func TestAReloadCorrectsTheIndex(t *testing.T) {
	kept := endorsement(a, fern)
	r := newRig(t, nodetest.Catalog(), kept, endorsement(b, fern), endorsement(c, fern))
	testkit.Equal(t, "loaded sets", r.Sets(), sets{fern: {a, b, c}})

	testkit.Must(t, r.redis.FlushAll(t.Context()).Err())
	head := r.commit(store.Commit{Puts: []record.Row{kept, endorsement(b, moss)}, Cursor: 7})
	r.load()
	testkit.Equal(t, "reloaded sets", r.Sets(), sets{fern: {a}, moss: {b}})
	testkit.Equal(t, "head", r.head(), head)
	testkit.Equal(t, "cursor", r.Meta(record.Cursor), 7)
	testkit.Equal(t, "rows of the account that has none left", r.Index.Usage(syntax.DID(c)), index.Usage{})
}

// A hookedDirectory calls before ahead of each file that it makes.
type hookedDirectory struct {
	index.Directory
	before func() error
}

func (s hookedDirectory) Put(write func(io.Writer) error) (segment.File, error) {
	if err := s.before(); err != nil {
		return nil, err
	}
	return s.Directory.Put(write)
}

// hookDirectory replaces the node with one that is yet to load.
func (r *rig) hookDirectory() *hookedDirectory {
	hooked := &hookedDirectory{before: func() error { return nil }}
	r.boot(r.t.TempDir())
	r.WrapDirectory(func(directory index.Directory) index.Directory {
		hooked.Directory = directory
		return hooked
	})
	return hooked
}

func (r *rig) putTooMuchForTheHeap() {
	for n := range 50 {
		r.put(row(simnet.DID(10+n), "org.hypercerts.claim.activity", `{"padding":"`+strings.Repeat("x", 900_000)+`"}`))
	}
}

func TestANodeIsReadyOnlyAfterAWholeLoad(t *testing.T) {
	r := newRig(t, nodetest.Catalog(), endorsement(a, fern))
	r.putTooMuchForTheHeap()
	var hasRoom atomic.Bool
	r.hookDirectory().before = func() error {
		if !hasRoom.Load() {
			return errors.New("no room")
		}
		return nil
	}
	ended := r.loadUntil("no room")
	testkit.Equal(t, "readiness without room", r.Ready(), false)

	r.put(endorsement(b, fern))
	hasRoom.Store(true)
	testkit.Must(t, <-ended)
	testkit.Equal(t, "readiness", r.Ready(), true)
	testkit.Equal(t, "sets, with the commit that the scan missed", r.Sets(), sets{fern: {a, b}})
}

func TestALoadFetchesNoBodyOfAnUnindexedRecord(t *testing.T) {
	// A body that was fetched would show in what Redis has sent.
	const size = 1 << 20
	unindexed := row(b, "org.hypercerts.claim.activity", `{"title":"`+strings.Repeat("x", size)+`"}`)
	r := newRig(t, nodetest.CatalogOf(app.Choice{Apps: []string{"atfund"}}), endorsement(a, fern), unindexed)
	version, _ := r.Snapshot().Unindexed(unindexed.URI)
	testkit.Equal(t, "the version", version, record.Record{Ref: unindexed.Ref, Rev: unindexed.Rev, CID: unindexed.CID})
	testkit.Equal(t, "sets", r.Sets(), sets{fern: {a}})
	if sent := r.sentBytes(); sent > size {
		t.Errorf("Redis sent %d bytes", sent)
	}
}

func TestACacheKeepsNoRowFromACommitThatTheStoreLost(t *testing.T) {
	r, dir := newRig(t, nodetest.Catalog(), endorsement(b, fern)), t.TempDir()
	r.boot(dir)
	r.load()
	kept := r.put(endorsement(a, fern))
	testkit.Must(t, r.redis.Save(t.Context()).Err())
	lost := r.put(endorsement(a, moss))

	// The node reads the first entry alone and then the newer row, as any follower of a busy writer does.
	testkit.Must(t, r.redis.XDel(t.Context(), "endorse:db:log", lost.String()).Err())
	expectError(t, r.CatchUp(t.Context()), store.ErrDiverged)
	testkit.Equal(t, "head", r.head(), kept)
	r.shutDown()

	r.redis.Kill()
	r.redis.Start()
	r.boot(dir)
	r.load()
	testkit.Equal(t, "sets", r.Sets(), sets{fern: {a, b}})
}

func TestAStartSavesItsCacheForNoCommandUnlessItReadTheLog(t *testing.T) {
	r, dir := newRig(t, nodetest.Catalog(), endorsement(b, fern)), t.TempDir()
	asksToSave := func() bool {
		r.boot(dir)
		r.load()
		return r.cost(r.shutDown) > 0
	}
	testkit.Equal(t, "whether it asks after reading every row", asksToSave(), false)
	testkit.Equal(t, "whether it asks after reading the cache", asksToSave(), false)
	r.put(endorsement(a, fern))
	scans := r.redis.Calls("scan")
	testkit.Equal(t, "whether it asks after reading the log", asksToSave(), true)
	testkit.Equal(t, "the scans of that start, which counts the rows and reads none", r.redis.Calls("scan")-scans, 1)
}

func TestAStartThatFailsInTheLogGoesOnFromTheCache(t *testing.T) {
	r, dir := newRig(t, nodetest.Catalog(), endorsement(b, fern)), t.TempDir()
	r.boot(dir)
	r.load()
	r.shutDown()
	r.put(endorsement(a, fern))

	r.boot(dir)
	testkit.Must(t, r.redis.ACLSetUser(t.Context(), "default", "resetkeys", "~endorse:cursor", "~endorse:db:[^r]*", "~endorse:db:row:m:*").Err())
	ended := r.loadUntil("NOPERM")
	// Reading every row needs SCAN.
	testkit.Must(t, r.redis.ACLSetUser(t.Context(), "default", "allkeys", "-scan").Err())
	testkit.Must(t, <-ended)
	testkit.Equal(t, "sets", r.Sets(), sets{fern: {a, b}})
}

func TestReadersKeepTheOldIndexThroughAReload(t *testing.T) {
	r := newRig(t, nodetest.Catalog(), endorsement(b, fern))
	directory := r.hookDirectory()
	r.load()
	r.put(endorsement(a, fern))
	r.putTooMuchForTheHeap()
	var files atomic.Int64
	old := r.head()
	directory.before = func() error {
		if r.head() == old {
			files.Add(1)
			if got := r.Sets(); !r.Ready() || !reflect.DeepEqual(got, sets{fern: {b}}) {
				t.Errorf("during the reload, readiness is %t and the sets are %v", r.Ready(), got)
			}
		}
		return nil
	}
	r.load()
	testkit.Equal(t, "whether the old index was read during the reload", files.Load() > 0, true)
	testkit.Equal(t, "sets at the end", r.Sets(), sets{fern: {a, b}})
}

const labeler syntax.DID = "did:web:labels.example"

func leader(choice app.Choice) node.Config {
	return node.Config{Catalog: nodetest.CatalogOf(choice), Role: node.Leader, Labelers: []syntax.DID{labeler}}
}

// completeStore returns the leader of a store that is complete.
func completeStore(t *testing.T, config node.Config) *nodetest.Node {
	n := nodetest.Start(t, config)
	n.Feed(endorse(a, fern), endorse(b, fern))
	n.MustCommit(record.Raise(record.LabelCursor(labeler), 50), record.Raise(record.Named(labeler), n.Now().UnixMicro()))
	readAll(n)
	n.Repair()
	testkit.Equal(t, "the key", hasKey(t, n)(), true)
	return n
}

func TestAChangeOfTheCatalogIsAGap(t *testing.T) {
	type repairs struct{ Gap, Labels, Profiles bool }
	atFund := app.Choice{Apps: []string{"atfund"}}
	for name, c := range map[string]struct {
		before, after app.Choice
		want          repairs
	}{
		"none":          {atFund, atFund, repairs{}},
		"fewer apps":    {app.Choice{}, atFund, repairs{Gap: true}},
		"another app":   {atFund, app.Choice{Apps: []string{"atfund", "semble"}}, repairs{Gap: true, Labels: true}},
		"strangers too": {app.Choice{KnownOnly: []string{"fund.at.endorse"}}, app.Choice{}, repairs{Gap: true, Labels: true}},
		"profiles":      {atFund, app.Choice{}, repairs{Gap: true, Labels: true, Profiles: true}},
	} {
		last := completeStore(t, leader(c.before))
		last.Stop()
		head, _ := last.Head()
		n := nodetest.Join(t, last.Redis, leader(c.after))
		got := repairs{!n.Coverage().Discovered, n.Meta(record.LabelCursor(labeler)) == 0, n.Meta(record.Returned) != 0}
		testkit.Equal(t, name, got, c.want)
		now, _ := n.Head()
		testkit.Equal(t, name+": a commit, and no key", []bool{now != head, !hasKey(t, n)()}, []bool{c.want.Gap, c.want.Gap})
		testkit.Equal(t, name+": the labeler has caught up", n.Coverage().Heard(labeler, time.Now().UnixMicro()), !c.want.Labels)
	}
}

func TestAnOlderDaemonNeverWritesAgain(t *testing.T) {
	atFund := leader(app.Choice{Apps: []string{"atfund"}})
	older := completeStore(t, atFund)
	nodetest.Join(t, older.Redis, leader(app.Choice{})).Stop()
	refused := func() bool { return errors.Is(older.TryFeed(t.Context(), endorse(c, fern)), ingest.ErrSuperseded) }
	testkit.Equal(t, "refused", refused(), true)
	nodetest.Join(t, older.Redis, atFund).Stop() // it has dropped events by now
	testkit.Equal(t, "refused once the catalog is its own again", refused(), true)
	testkit.Equal(t, "public sets", publicSets(t, older)(), sets{fern: {a, b}})
}

func TestADaemonTakesBackAStoreThatReturnsWithAnEarlierCatalog(t *testing.T) {
	last := completeStore(t, leader(app.Choice{Apps: []string{"atfund"}}))
	last.Stop()
	testkit.Must(t, last.Redis.Save(t.Context()).Err())
	n := nodetest.Join(t, last.Redis, leader(app.Choice{}))
	crash(n.Redis)
	await(t, "the catalog after a reload", func() bool {
		return n.Status().Reloads > 0 && n.Status().State == "ok" && n.Meta(record.CatalogID) == n.Index.Catalog.ID
	}, true)
	n.Feed(endorse(c, fern))
}

func TestTheKeyGoesWhenALabelerHasBeenAwayForTenMinutes(t *testing.T) {
	var elapsed atomic.Int64
	config := leader(app.Choice{})
	config.Now = func() time.Time { return time.Now().Add(time.Duration(elapsed.Load())) }
	n := completeStore(t, config)
	for _, away := range []time.Duration{9 * time.Minute, 11 * time.Minute} {
		elapsed.Store(int64(away))
		n.MustCommit()
		testkit.Equal(t, "the key after "+away.String(), hasKey(t, n)(), away < record.Late)
	}
	n.MustCommit(record.Raise(record.Named(labeler), n.Now().UnixMicro()))
	testkit.Equal(t, "the key once it is back", hasKey(t, n)(), true)

	n.MustCommit(record.Raise(record.CursorLag, time.Hour.Microseconds()))
	testkit.Equal(t, "the key while the stream's own host is behind", hasKey(t, n)(), false)
}
