package node_test

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"endorsed/collector"
	"endorsed/internal/apps/semble"
	"endorsed/internal/index"
	"endorsed/internal/ingest"
	"endorsed/internal/node"
	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/testing/world"
	"endorsed/store"
)

// spoil damages a folder's files wherever they have some text.
func spoil(t *testing.T, dir, text string) {
	files, err := filepath.Glob(filepath.Join(dir, "*.segment"))
	testkit.Must(t, err)
	for _, file := range files {
		data, err := os.ReadFile(file)
		testkit.Must(t, err)
		testkit.Must(t, os.WriteFile(file, bytes.ReplaceAll(data, []byte(text), bytes.ToUpper([]byte(text))), 0o600))
	}
}

func TestAPlanThatMeetsDamageIsNotStoredAndALoadRepairsIt(t *testing.T) {
	stored := endorsement(a, fern)
	r, dir := newRig(t, nodetest.Catalog(), stored), t.TempDir()
	r.boot(dir)
	r.load()
	r.shutDown()
	spoil(t, dir, "extra")
	r.boot(dir)
	r.load()
	head := r.storeHead()
	testkit.Equal(t, "readiness before the damage is met", r.Ready(), true)

	plan := func(s *index.Snapshot) (*ingest.Plan, error) {
		if s.Entry(stored.URI).Exists() {
			return nil, nil
		}
		return &ingest.Plan{Commit: &store.Commit{}, Puts: []index.Put{r.Index.Prepare(endorsement(a, moss))}}, nil
	}
	expectError(t, r.Advance(t.Context(), plan), node.ErrDamaged)
	testkit.Equal(t, "the store's head", r.storeHead(), head)
	testkit.Equal(t, "readiness", r.Ready(), false)

	r.load()
	testkit.Equal(t, "readiness after a load", r.Ready(), true)
	testkit.Equal(t, "body", r.Snapshot().Entry(stored.URI).Body(), stored.Body)
}

// contents is what a store has, less the metadata, which counts commands.
type contents struct {
	Rows   map[record.Key]record.Row
	Sets   sets
	Events []record.Event
}

func contentsOf(t *testing.T, redis *testkit.Redis, n *node.Node, since record.Position) contents {
	public, err := redis.Sets()
	testkit.Must(t, err)
	c := contents{Rows: map[record.Key]record.Row{}, Sets: public}
	testkit.Must(t, n.Store.Scan(t.Context(), store.Selection{}, func(rows []record.Row) error {
		for _, row := range rows {
			if row.Key().Space != record.Metadata {
				c.Rows[row.Key()] = row
			}
		}
		return nil
	}))
	entries, err := n.Store.Log(t.Context(), since.Next(), 1000)
	testkit.Must(t, err)
	for _, entry := range entries {
		summary, err := entry.Summary()
		testkit.Must(t, err)
		c.Events = append(c.Events, summary.Events...)
	}
	slices.SortStableFunc(c.Events, func(a, b record.Event) int { return cmp.Compare(a.URI, b.URI) })
	return c
}

func sizeOf(t *testing.T, file string) int64 {
	info, err := os.Stat(file)
	testkit.Must(t, err)
	return info.Size()
}

func TestADamagedCacheChangesNothingThatIsStored(t *testing.T) {
	l := world.NewLibrary(t, 1, semble.Prefix)
	write := func() {
		for range 60 {
			l.Step()
		}
		l.Churn(200, append(slices.Sorted(maps.Keys(world.Keys)), world.Profile)...)
	}
	write()
	l.Flush()
	since, _ := l.Head()
	l.Stop()
	testkit.Must(t, l.Redis.Save(t.Context()).Err())
	write()
	l.SetStatus(world.Alder, "deactivated")
	l.SetStatus(world.Birch, "deleted")
	frames := filepath.Join(t.TempDir(), "frames.jsonl")
	testkit.Must(t, os.WriteFile(frames, bytes.Join(l.Frames, []byte("\n")), 0o600))

	// run starts from the saved store and a copy of the cache, and feeds the rest as a source does, again after a reload.
	run := func(spoil func(dir string)) (stored contents, reloads int64) {
		l.Redis.Kill()
		l.Redis.Start()
		config := l.Config
		config.CacheDir = t.TempDir()
		testkit.Must(t, os.CopyFS(config.CacheDir, os.DirFS(l.Config.CacheDir)))
		spoil(config.CacheDir)
		s, err := store.OpenRedis(l.Redis.URL, store.DefaultPrefix)
		testkit.Must(t, err)
		defer s.Close()
		n, err := node.Open(s, config)
		testkit.Must(t, err)
		testkit.Must(t, n.Run(t.Context(), func(ctx context.Context) error {
			return (&collector.Replay{Path: frames, Sink: n, Skips: n.Skips}).Run(ctx)
		}))
		return contentsOf(t, l.Redis, n, since), n.Status().Reloads
	}
	want, _ := run(func(string) {})

	files, err := filepath.Glob(filepath.Join(l.Config.CacheDir, "*.segment"))
	testkit.Must(t, err)
	// The largest have blocks that a start does not read.
	slices.SortFunc(files, func(a, b string) int { return cmp.Compare(sizeOf(t, b), sizeOf(t, a)) })
	files, met := files[:min(len(files), 20)], 0
	// The files differ from run to run, as merges and a hash's seed do, so it goes on until enough damage was met.
	const enough = 5
	for i := 0; i < len(files) || met < enough && i < 10*len(files); i++ {
		file := files[i%len(files)]
		data, err := os.ReadFile(file)
		testkit.Must(t, err)
		at := l.Random.IntN(len(data))
		data[at] ^= 1
		got, reloads := run(func(dir string) { testkit.Must(t, os.WriteFile(filepath.Join(dir, filepath.Base(file)), data, 0o600)) })
		testkit.Equal(t, fmt.Sprintf("the store, with byte %d of %d damaged", at, len(data)), got, want)
		met += int(reloads)
	}
	if met < enough {
		t.Errorf("a weak test: %d reloads for %d files", met, len(files))
	}
}
