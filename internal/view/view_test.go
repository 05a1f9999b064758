package view_test

import (
	"errors"
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/app"
	"endorsed/internal/index"
	"endorsed/internal/index/segment"
	"endorsed/internal/ingest"
	"endorsed/internal/node/cache"
	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/view"
	"endorsed/store"
)

func TestAReloadCorrectsTheIndex(t *testing.T) {
	kept := endorsement(a, fern)
	r := start(t, nodetest.Catalog(), kept, endorsement(b, fern), endorsement(c, fern))
	testkit.Equal(t, "loaded sets", r.Sets(), sets{fern: {a, b, c}})

	testkit.Must(t, r.redis.FlushAll(t.Context()).Err())
	head := r.commit(store.Commit{Puts: []record.Row{kept, endorsement(b, moss)}, Cursor: 7})
	r.load()
	testkit.Equal(t, "reloaded sets", r.Sets(), sets{fern: {a}, moss: {b}})
	testkit.Equal(t, "head", r.head(), head)
	testkit.Equal(t, "cursor", r.Meta(record.Cursor), 7)
	testkit.Equal(t, "rows of the account that has none left", r.Usage(syntax.DID(c)), index.Usage{})
}

// A hookedShelf calls before ahead of each file that it makes.
type hookedShelf struct {
	index.Directory
	before func() error
}

func (s hookedShelf) Put(write func(io.Writer) error) (segment.File, error) {
	if err := s.before(); err != nil {
		return nil, err
	}
	return s.Directory.Put(write)
}

func TestAViewIsReadyOnlyAfterAWholeLoad(t *testing.T) {
	r := start(t, nodetest.Catalog(), endorsement(a, fern))
	for n := range 50 { // more than a load may keep on the heap
		r.put(row(simnet.DID(10+n), "org.hypercerts.claim.activity", `{"padding":"`+strings.Repeat("x", 900_000)+`"}`))
	}
	folder, err := cache.Borrow(t.TempDir())
	testkit.Must(t, err)
	full := errors.New("no room")
	shelf := &hookedShelf{folder, func() error { return full }}
	r.View = view.New(r.open(), index.New(r.Catalog, shelf, nil, time.Now), folder)
	_, err = r.Load(t.Context())
	expectError(t, err, full)
	testkit.Equal(t, "readiness without room", r.Ready(), false)

	meanwhile := store.Commit{After: r.storeHead(), Puts: []record.Row{endorsement(b, fern)}}
	shelf.before = sync.OnceValue(func() error {
		_, err := r.other.Commit(t.Context(), meanwhile)
		return err
	})
	r.load()
	testkit.Equal(t, "readiness", r.Ready(), true)
	testkit.Equal(t, "sets, with the commit that the scan missed", r.Sets(), sets{fern: {a, b}})
}

func TestAViewFollowsAnotherWriter(t *testing.T) {
	r := start(t, nodetest.Catalog(), endorsement(a, fern))
	r.put(endorsement(b, fern))
	ended := r.follow()
	testkit.Equal(t, "sets once in step", r.Sets(), sets{fern: {a, b}})

	_, moved := r.Head()
	r.await(r.commit(store.Commit{Puts: []record.Row{endorsement(a, moss)}, Drops: []record.Key{endorsement(b, fern).Key()}, Cursor: 7}))
	testkit.Equal(t, "sets", r.Sets(), sets{moss: {a}})
	testkit.Equal(t, "cursor", r.Meta(record.Cursor), 7)
	select {
	case <-moved:
	case err := <-ended:
		t.Errorf("the old head's channel never closed: %v", err)
	}
}

func TestAViewDivergesWhenTheLogNoLongerLeadsFromIt(t *testing.T) {
	for name, mishap := range map[string]func(*rig){
		"the store goes back": func(r *rig) { r.redis.FlushAll(r.t.Context()) },
		"another history overtakes it": func(r *rig) {
			r.redis.FlushAll(r.t.Context())
			r.put(endorsement(b, moss), endorsement(c, moss))
		},
		"the log is trimmed": func(r *rig) {
			missed := r.put(endorsement(b, moss))
			r.commit(store.Commit{TrimLog: missed.Offset})
		},
		"the log is lost": func(r *rig) {
			r.put(endorsement(b, moss))
			r.redis.Del(r.t.Context(), "endorse:db:log")
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, nodetest.Catalog(), endorsement(a, fern))
			mishap(r)
			expectError(t, r.CatchUp(t.Context()), store.ErrDiverged)
			testkit.Equal(t, "sets until a load", r.Sets(), sets{fern: {a}})
			r.load()
			testkit.Must(t, r.CatchUp(t.Context()))
		})
	}
}

func TestAWaitingViewWakesToAStoreThatWentBack(t *testing.T) {
	r := start(t, nodetest.Catalog(), endorsement(a, fern))
	ended := r.follow()
	testkit.Must(t, r.redis.FlushAll(t.Context()).Err())
	r.commit(store.Commit{Beyond: r.head().Offset})
	expectError(t, <-ended, store.ErrDiverged)
}

func TestAdvancePlansAgainAfterAnotherWriter(t *testing.T) {
	r := start(t, nodetest.Catalog())
	r.put(endorsement(a, fern))
	ours := endorsement(b, fern)
	var seen []sets
	testkit.Must(t, r.Advance(t.Context(), func(*index.Snapshot) (*ingest.Plan, error) {
		seen = append(seen, r.Sets())
		return &ingest.Plan{Commit: &store.Commit{Cursor: 7}, Puts: []index.Put{r.Prepare(ours)}}, nil
	}))
	testkit.Equal(t, "what each plan saw", seen, []sets{{}, {fern: {a}}})
	testkit.Equal(t, "sets", r.Sets(), sets{fern: {a, b}})
	testkit.Equal(t, "cursor", r.Meta(record.Cursor), 7)
	testkit.Equal(t, "head", r.head(), r.storeHead())
	stored, err := r.other.Get(t.Context(), []record.Key{ours.Key()})
	testkit.Must(t, err)
	testkit.Equal(t, "stored rows", stored, []record.Row{ours})
}

func TestBodiesCostNoCommand(t *testing.T) {
	rows := []record.Record{endorsement(a, fern), endorsement(b, moss)}
	r := start(t, nodetest.Catalog(), rows[0], rows[1])
	commands := r.cost(func() {
		for _, row := range rows {
			e := r.Snapshot().Entry(row.URI)
			testkit.Equal(t, "body", e.Body(), row.Body)
			testkit.Equal(t, "JSON", e.AsWritten(), strings.ReplaceAll(row.Body, " ", ""))
		}
	})
	testkit.Equal(t, "commands", commands, 0)
}

func TestAViewThatLagsHasTheBodiesOfItsOwnVersions(t *testing.T) {
	old, updated, dropped := endorsement(a, fern), endorsement(a, moss), endorsement(b, fern)
	r := start(t, nodetest.Catalog(), old, dropped)
	r.commit(store.Commit{Puts: []record.Row{updated}, Drops: []record.Key{dropped.Key()}})
	s := r.Snapshot()
	testkit.Equal(t, "bodies", []string{s.Entry(old.URI).Body(), s.Entry(dropped.URI).Body()}, []string{old.Body, dropped.Body})
	testkit.Must(t, r.CatchUp(t.Context()))
	testkit.Equal(t, "body once in step", r.Snapshot().Entry(old.URI).Body(), updated.Body)
	testkit.Equal(t, "sets", r.Sets(), sets{moss: {a}})
}

func TestALoadFetchesNoBodyOfADormantRecord(t *testing.T) {
	// A body that was fetched would show in what Redis has sent.
	const size = 1 << 20
	dormant := row(b, "org.hypercerts.claim.activity", `{"title":"`+strings.Repeat("x", size)+`"}`)
	r := start(t, nodetest.CatalogOf(app.Choice{Apps: []string{"atfund"}}), endorsement(a, fern), dormant)
	version, _ := r.Snapshot().Unindexed(dormant.URI)
	testkit.Equal(t, "the version", version, record.Record{Ref: dormant.Ref, Rev: dormant.Rev, CID: dormant.CID})
	testkit.Equal(t, "sets", r.Sets(), sets{fern: {a}})
	if sent := r.sentBytes(); sent > size {
		t.Errorf("Redis sent %d bytes", sent)
	}
}
