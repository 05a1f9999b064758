package index_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"endorsed/internal/apps/semble"
	"endorsed/internal/index"
	"endorsed/internal/record"
	"endorsed/internal/testing/simnet"
	. "endorsed/internal/testing/world"
)

type library struct{ *Library }

func newLibrary(t *testing.T, seed uint64, prefix string) library {
	return library{NewLibrary(t, seed, prefix)}
}

func (w library) sweepAfter(d time.Duration) {
	w.T.Helper()
	w.Pass(d)
	if err := w.Sweep(w.T.Context()); err != nil {
		w.T.Fatal(err)
	}
}

func (w library) resolves(want index.Absence, docs ...*Doc) {
	w.T.Helper()
	for _, d := range docs {
		if got, err := w.Snapshot().Resolve(d.URI, ""); err != nil || got.Reason != want {
			w.T.Errorf("%s is %q, %v; want %q", d.URI, got.Reason, err, want)
		}
	}
}

func TestOrphansAreCascadedAndRefusedWhileOrphaned(t *testing.T) {
	t.Parallel()
	l := newLibrary(t, 0, semble.Prefix)
	collection := l.Put(Alder, l.Shelf, "1", Shelf("OPEN"))
	card, kept := l.Put(Birch, l.Card, "1", URLCard("https://fern.example")), l.Put(Birch, l.Card, "2", URLCard("https://moss.example"))
	orphans := []*Doc{l.Put(Birch, l.Card, "3", Note(Ref(card.URI))), l.Put(Birch, l.Link, "1", Link(card.URI, collection.URI))}
	removed := l.Put(Birch, l.Link, "2", Link(kept.URI, collection.URI))
	l.Remove(l.Put(Alder, l.Removal, "1", Removal(removed.URI, collection.URI)).URI)
	l.Pass(time.Hour)
	l.Remove(card.URI)

	l.sweepAfter(record.Retention - time.Second)
	l.resolves(index.Deleted, card)
	Same(t, "rows while a replay may need them", l.Index.Footprint().Records, 7)

	l.sweepAfter(time.Second)
	Same(t, "rows after that", l.Index.Footprint().Records, 4)
	l.Reboot()
	l.resolves(index.NeverSeen, card)
	l.resolves(index.Cascade, orphans...)
	l.resolves(semble.Removed, removed)
	for _, d := range orphans {
		Same(t, "an orphan is unwanted", l.Unwanted(l.Backfilled(d)), true)
	}

	l.Put(Birch, l.Card, "1", URLCard("https://fern.example"))
	l.Flush()
	for _, d := range orphans {
		Same(t, "it is unwanted though its card is back", l.Unwanted(l.Backfilled(d)), false)
		l.MustCommit(l.Backfilled(d))
	}
	l.resolves("", orphans...)
	actor, _ := l.Actor(record.Ref{URI: card.URI}.DID())
	Same(t, "cascaded records", len(actor.Cascaded), 0)
}

// stored returns the keys in Redis, and the bytes of their strings and log entries.
func (w library) stored() (names []string, bytes int) {
	ctx := w.T.Context()
	names = w.Redis.Keys(ctx, "*").Val()
	for _, key := range names {
		bytes += int(w.Redis.StrLen(ctx, key).Val())
		for _, entry := range w.Redis.XRange(ctx, key, "-", "+").Val() {
			bytes += len(fmt.Sprint(entry.Values))
		}
	}
	return slices.Sorted(slices.Values(names)), bytes
}

func TestAllReturnsToItsFloorOnceDeleted(t *testing.T) {
	t.Parallel()
	l := newLibrary(t, 4, semble.Prefix)
	l.Remove(URIOf(Alder, Activity, "0"))
	l.sweepAfter(record.Retention)
	l.sweepAfter(record.Retention)
	floorKeys, floorBytes := l.stored()

	for range 100 {
		l.Step()
	}
	l.Churn(200, append(slices.Sorted(maps.Keys(Keys)), Profile, Organization, Bluesky)...)
	l.SetHandle(Alder, "alder.test")
	l.sweepAfter(record.Retention)
	if _, bytes := l.stored(); bytes < 50*floorBytes {
		t.Fatalf("a weak test: %d bytes stored, over a floor of %d", bytes, floorBytes)
	}
	l.SetStatus(Cedar, "deleted")
	for _, uri := range slices.Sorted(maps.Keys(l.Docs)) {
		if l.Docs[uri].NSID != Bluesky { // it goes with its account
			l.Remove(uri)
		}
	}
	l.sweepAfter(record.Retention)
	Same(t, "the index", l.Index.Footprint(), index.Footprint{})

	l.sweepAfter(record.Retention) // the log still told of the first sweep
	names, bytes := l.stored()
	Same(t, "the keys", names, floorKeys)
	Same(t, "commits in the index", l.Index.Logged(), 1)
	if log, err := l.Store.Log(t.Context(), record.Position{}, 10); err != nil || len(log) != 1 || bytes > floorBytes+32 {
		t.Errorf("%d bytes over a floor of %d, and %d log entries: %v", bytes, floorBytes, len(log), err)
	}
}

func TestRewritesLeaveNoWordsBehind(t *testing.T) {
	t.Parallel()
	const others, words = 300, 300
	x := NewDirect(t)
	for n := range others {
		x.Put(simnet.DID(n%3), Activity, fmt.Sprint(n), nil)
	}
	first := 0
	for version := range 60 {
		var text strings.Builder
		for n := range words {
			fmt.Fprintf(&text, "w%dx%d ", version, n)
		}
		x.Put(Alder, Activity, "busy", Object{"description": text.String()})
		size := x.Footprint().Bytes
		first = cmp.Or(first, size)
		if size > 2*first {
			t.Fatalf("%d bytes after %d rewrites of one record of %d words, and %d at first", size, version, words, first)
		}
	}
}

func TestResolveRefusesWhatItCannotKnow(t *testing.T) {
	t.Parallel()
	l := NewLibrary(t, 0, semble.Prefix+".dev")
	production := l.Put(Alder, semble.Prefix+".card", "1", URLCard("https://fern.example"))
	l.Flush()
	Same(t, "rows of another environment", l.Index.Footprint().Records, 0)
	for uri, why := range map[string]string{
		production.URI: semble.Prefix + ".card is not indexed", "fern": `"fern"`,
		"at://" + Alder + "/" + l.Card: "record key", URIOf("alder.test", l.Card, "1"): "must be a DID",
	} {
		if _, err := l.Snapshot().Resolve(uri, ""); !strings.Contains(fmt.Sprint(err), why) {
			t.Errorf("%s: got %v, want %q", uri, err, why)
		}
	}
}
