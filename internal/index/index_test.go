package index_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/apps/certified"
	"endorsed/internal/apps/semble"
	"endorsed/internal/index"
	"endorsed/internal/node/cache"
	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
	. "endorsed/internal/testing/world"
)

// segmentsIn returns the files of a folder, which must be just those that this process has mapped from it.
func segmentsIn(t *testing.T, dir string) []string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(dir, "*.segment"))
	testkit.Must(t, err)
	if runtime.GOOS != "linux" {
		return files
	}
	table, err := os.ReadFile("/proc/self/maps")
	testkit.Must(t, err)
	var mapped []string
	for line := range strings.Lines(string(table)) {
		if _, name, found := strings.Cut(line, dir); found {
			mapped = append(mapped, dir+strings.TrimSpace(name))
		}
	}
	slices.Sort(mapped)
	testkit.Equal(t, "mapped files", slices.Compact(mapped), files)
	return files
}

func TestASnapshotKeepsItsFilesUntilItsLastReaderIsDone(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	folder, err := cache.Open(dir, nodetest.Catalog().Digest)
	testkit.Must(t, err)
	defer folder.Close()
	x := index.New(nodetest.Catalog(), folder, nil, time.Now)
	body := func(version int) string { return fmt.Sprintf(`{"version":%d,"padding":"%*s"}`, version, 20_000, "") }
	const records = 20 // so that a merge writes a file
	uri := func(n int) string { return URIOf(Alder, Activity, fmt.Sprint(n)) }
	rewrite := func(version int) {
		for n := range records {
			row := record.Record{Ref: record.Ref{URI: uri(n)}, CID: syntax.CID(simnet.CID(nil)), Body: body(version)}
			x.Apply(nil, x.NewBatch([]index.Put{x.Prepare(row)}), index.Step{})
			if n%7 == 0 {
				testkit.Must(t, x.Checkpoint(folder.Save))
			}
		}
		x.Footprint() // merges all that it can
		testkit.Must(t, x.Checkpoint(folder.Save))
	}
	rewrite(0)
	usual := len(segmentsIn(t, dir))
	first, second := x.Acquire(), x.Acquire()
	for version := range 3 {
		rewrite(1 + version)
	}
	withReaders := segmentsIn(t, dir)
	first.Release()
	testkit.Equal(t, "files with one reader left", segmentsIn(t, dir), withReaders)
	for n := range records {
		testkit.Equal(t, "an old body", second.Entry(uri(n)).Body(), body(0))
	}
	testkit.Must(t, second.Err())
	second.Release()
	if left := len(segmentsIn(t, dir)); left != usual || len(withReaders) <= usual {
		t.Errorf("%d files became %d with a snapshot held, and then %d", usual, len(withReaders), left)
	}
}

func TestAReaderWaitsForNoCommitEvenWhenALabelExpires(t *testing.T) {
	now := Start
	x := nodetest.NewIndex(t, nodetest.Catalog(), Labelers, func() time.Time { return now })
	row := record.Record{Ref: record.Ref{URI: URIOf(Alder, Fund, "k")}, CID: syntax.CID(simnet.CID(nil)), Body: `{"subject":"fern.example"}`}
	label := record.Label{Src: Labelers[0], URI: row.URI, Val: "draft", Exp: minute(1)}
	x.Apply(nil, x.NewBatch([]index.Put{x.Prepare(row), {Row: label}}), index.Step{})
	var counts []int
	count := func() {
		page, err := Ask(t.Context(), nodetest.Hold(t, x), index.Query{Collections: Only(Fund), Labels: []string{"draft"}})
		testkit.Must(t, err)
		counts = append(counts, page.Total)
	}
	x.ApplyIf(nil, x.NewBatch(nil), func(*index.Delta) (index.Step, bool) { // where the writer waits for the store
		count()
		now = now.Add(time.Hour)
		count()
		return index.Step{}, true
	})
	count()
	testkit.Equal(t, "labelled records", counts, []int{1, 0, 0})
}

// deepAnswers adds to answers what is read from bodies, text, links and the log.
func deepAnswers(t *testing.T, x *index.Index) []string {
	lines := answers(t, x)
	say := func(values ...any) { lines = append(lines, fmt.Sprintln(values...)) }
	s := x.Acquire()
	defer s.Release()
	all, err := s.Select(t.Context(), index.Query{Collections: x.Catalog.Streamed()})
	testkit.Must(t, err)
	for e := range s.ByKey(x.Catalog.All, "") {
		resolved, err := s.Resolve(e.URI(), "")
		say(e.Header(), e.AsWritten(), e.Text("title"), s.Labels(e, true), resolved.Reason, resolved.Ends, err, s.HasChildren(e.URI()))
		links := all.PointingAt(e.URI())
		say(links.Count())
		say(links.CountAuthors())
	}
	for _, q := range []index.Query{
		{Search: "forest"}, {Order: index.Order{Field: "title"}}, {Where: Where("title", index.Contains, "river")},
		{Where: Where("contributor", index.Equal, Alder)}, {Authors: []string{Alder, Birch}},
		{Where: index.Condition{Field: ".contributors", Op: index.AnyItem, Item: []index.Condition{Where(".contributorIdentity", index.IsNull, "false")}}},
	} {
		q.Collections, q.First = Only(Activity), 50
		page, err := Ask(t.Context(), s, q)
		testkit.Must(t, err)
		for _, e := range page.Entries {
			say(page.Total, e.URI(), e.Cursor(q.Order))
		}
	}
	for n := range Accounts {
		did := simnet.DID(n)
		reached, truncated := certified.Closure(s, did, 3)
		events, more := certified.Feed(s, certified.FeedQuery{Order: certified.BySortAt, Authors: []string{did}, First: 20})
		say(reached, truncated, len(events), more, s.Issuer(did).DID, s.Takedowns(did), s.CountQueued(record.FirstWork))
	}
	say(nodetest.SetsOf(x), s.Meta(record.Cursor), x.MetaKeys(), s.Coverage())
	for n := range uint64(loggedCommits + 1) {
		after, _ := s.LogAfter(record.Position{Offset: n})
		at, _ := s.LogAt(record.Position{Offset: n})
		say(after, at, s.Summary(after))
	}
	return lines
}

const loggedCommits = 100

func stepFrom(first, last uint64) (step index.Step) {
	for n := first; n < last; n++ {
		c := index.LogEntry{Before: record.Position{Offset: n}, At: record.Position{Offset: n + 1}, Summary: fmt.Sprintf("%100d", n)}
		step = index.Step{Entries: append(step.Entries, c), Head: &index.Head{Position: c.At}, LogBytes: loggedCommits - 10}
	}
	return step
}

func TestADamagedBlockFailsTheIndexOrChangesNoAnswer(t *testing.T) {
	t.Parallel()
	l := NewLibrary(t, 12, semble.Prefix)
	blank := func() *index.Index { return nodetest.NewIndex(t, l.Index.Catalog, Labelers, l.Time) }
	x, stored, later := blank(), anyPuts(l, 40), anyPuts(l, 6)
	stored = append(stored, index.Put{Row: record.Meta{Name: record.Cursor, Value: 7}})
	x.Apply(nil, x.NewBatch(stored[:len(stored)/2]), stepFrom(0, 40))
	x.Apply(nil, x.NewBatch(stored[len(stored)/2:]), stepFrom(40, 80))
	checkpoint := nodetest.Checkpoint(t, x)
	drops := Some(l.World, 60, func() record.Key { return Pick(l.World, stored...).Row.Key() })
	stages := []func(*index.Index){
		func(*index.Index) {},
		func(x *index.Index) { x.Apply(drops, x.NewBatch(later), stepFrom(80, loggedCommits)) },
		func(x *index.Index) { x.Footprint() }, // merges
	}
	var want [][]string
	for _, stage := range stages {
		stage(x)
		want = append(want, deepAnswers(t, x))
	}

	const blockBytes = 4096
	outcomes := map[string]int{}
	for id, files := range checkpoint.Files {
		for i, file := range files {
			for start := 0; start < len(file.Bytes()); start += blockBytes {
				at := start + l.Random.IntN(min(blockBytes, len(file.Bytes())-start))
				spoiled := nodetest.CopyCheckpoint(checkpoint)
				spoiled.Files[id][i].Bytes()[at] ^= 1 << l.Random.IntN(8)
				x := blank()
				if x.Restore(spoiled) != nil {
					outcomes["refused"]++
					continue
				}
				first := l.Random.IntN(len(stages)) // so that each stage is at times the one to meet it
				for n, stage := range stages {
					stage(x)
					if n != first {
						continue
					}
					if got := deepAnswers(t, x); x.Err() == nil {
						Same(t, fmt.Sprintf("stage %d with byte %d of file %d of table %d damaged", n, at, i, id), got, want[n])
					}
				}
				outcomes[fmt.Sprint(x.Err())]++
			}
		}
	}
	if outcomes["refused"] == 0 || outcomes[index.ErrDamaged.Error()] < 50 {
		t.Errorf("a weak test: %v", outcomes)
	}
}

func TestSegmentsWithTooManyKeysToMergeStillLeaveTheHeap(t *testing.T) {
	t.Parallel()
	const records, tokens = 8, 300_000
	x, random := nodetest.NewIndex(t, nodetest.Catalog(), nil, time.Now), rand.New(rand.NewPCG(1, 1))
	refOf := func(n int) record.Ref { return record.NewRef(syntax.DID(simnet.DID(n)), Fund, "k") }
	for n := range records {
		put := x.Prepare(record.Record{
			Ref: refOf(n), CID: "bafyreiagygic2tqgrq6z32vc3ecbow4cwmoi2xxr27tdcdydhjokmgdksm",
			Body: fmt.Sprintf(`{"subject":"site%d.example","createdAt":"2026-01-01T00:00:00Z"}`, n),
		})
		for range tokens {
			put.Facts.Tokens = append(put.Facts.Tokens, record.Token(random.Uint64()))
		}
		x.Apply(nil, x.NewBatch([]index.Put{put}), index.Step{})
		x.Merge(t.Context(), index.Lightly)
	}
	testkit.Must(t, x.Checkpoint(func(index.Checkpoint) error { return nil }))
	for n := range records {
		testkit.Equal(t, "served", nodetest.Hold(t, x).Served(refOf(n).URI).Exists(), true)
	}
	testkit.Equal(t, "bytes on the heap", x.HeapBytes(), 0)
}
