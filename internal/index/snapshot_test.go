package index_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
	. "endorsed/internal/testing/world"
)

func describe(s *index.Snapshot) (lines []string) {
	for n := range Accounts {
		lines = append(lines, fmt.Sprint(s.Hidden(simnet.DID(n))))
		for _, nsid := range []syntax.NSID{Definition, Award, Fund} {
			for e := range s.Table(nsid).By(simnet.DID(n)) {
				lines = append(lines, fmt.Sprint(e.Header(), e.Has("ofEndorsement"), e.Has("stands"), e.Link("badge.uri")))
			}
		}
	}
	return lines
}

func TestASnapshotNeverChanges(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 6)
	var checks []func()
	for range Upsets {
		w.Churn(60, Definition, Award, Award, Response, Fund)
		w.ChangeStatuses()
		var readers sync.WaitGroup
		for _, check := range checks {
			readers.Go(check)
		}
		w.Upset()
		readers.Wait()
		s := w.Snapshot()
		read := func() []string {
			return append(describe(s), fmt.Sprint(nodetest.KeysIn(s)))
		}
		want := read()
		checks = append(checks, func() {
			for range 10 {
				if got := read(); !slices.Equal(got, want) {
					t.Errorf("a snapshot went from %v to %v", want, got)
					return
				}
			}
		})
	}
}

// A fuse is a context that ends once it has been asked so many times.
type fuse struct {
	context.Context
	left int
}

func (f *fuse) Err() error {
	f.left--
	if f.left < 0 {
		return context.Canceled
	}
	return nil
}

func TestAScanStopsWithItsContextOrItsMeter(t *testing.T) {
	const rows = 100
	x := NewDirect(t)
	for n := range rows {
		x.Put(Alder, Activity, fmt.Sprint(n), Object{"contributors": Contributors(1)})
		x.Put(simnet.DID(n), Profile, "self", Object{"displayName": "Reforestation"})
	}
	scan := Where("title", index.Contains, "title")
	for name, q := range map[string]index.Query{
		"a comparison":  {Collections: Only(Activity), Where: scan},
		"a nested one":  {Collections: Only(Activity), Where: index.Condition{Any: []index.Condition{{All: []index.Condition{scan}}}}},
		"a join":        {Collections: Only(Activity), Where: Where("contributor", index.Equal, Alder)},
		"a sort":        {Collections: Only(Activity), Order: index.Order{Field: "title"}, First: 1},
		"a long prefix": {Collections: Only(Profile), Search: "reforestat"},
	} {
		ctx := &fuse{t.Context(), rows / 2}
		if _, err := Ask(ctx, x.Snapshot(), q); name != "a join" && (!errors.Is(err, context.Canceled) || ctx.left != -1) { // only a meter reaches an app's code
			t.Errorf("%s: got %v, %d steps after its context ended", name, err, -1-ctx.left)
		}
		for budget, want := range map[int]error{rows: nil, rows - 1: index.ErrRefused} {
			meter := func(rows int) bool {
				budget -= rows
				return budget >= 0
			}
			if _, err := Ask(t.Context(), x.Snapshot().Metered(meter), q); !errors.Is(err, want) {
				t.Errorf("%s: got %v, want %v", name, err, want)
			}
		}
	}
	ctx := &fuse{t.Context(), rows}
	_, err := Ask(ctx, x.Snapshot().Metered(func(asked int) bool { return asked < rows }), index.Query{Collections: Only(Activity), Where: scan})
	if !errors.Is(err, index.ErrRefused) || ctx.left < rows-5 {
		t.Errorf("got %v after %d steps, want a refusal before the scan", err, rows-ctx.left)
	}
	ctx, budget := &fuse{t.Context(), rows}, 2*rows
	none := Where("title", index.Contains, "nothing")
	_, err = Ask(ctx, x.Snapshot().Metered(func(asked int) bool {
		budget -= asked
		return budget >= 0
	}), index.Query{Collections: Only(Activity), Where: index.Condition{Any: []index.Condition{none, none, none}}})
	if !errors.Is(err, index.ErrRefused) || ctx.left < rows-5 {
		t.Errorf("got %v after %d steps, want a refusal before the first of three scans", err, rows-ctx.left)
	}
	page, err := Ask(t.Context(), x.Snapshot().Metered(func(asked int) bool { return asked == 0 }), index.Query{Collections: Only(Activity), Where: Where("title", index.Equal, "Untitled"), First: 1})
	testkit.Must(t, err)
	Same(t, "a lookup, which is free", page.Total, rows)
}
