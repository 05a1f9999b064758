package world

import (
	"sync"

	"endorsed/internal/index"
	"endorsed/internal/node"
	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/testkit"
)

// Flush feeds the frames in commits of many sizes, with merges during and between them.
func (w *World) Flush() {
	w.T.Helper()
	var merges sync.WaitGroup
	defer merges.Wait()
	for most := len(w.Frames)/8 + 3; len(w.Frames) > 0; {
		count := min(1+w.pace.IntN(1+w.pace.IntN(most)), len(w.Frames))
		switch w.pace.IntN(12) {
		case 0:
			w.Index.Merge(w.T.Context(), index.Lightly)
		case 1:
			w.Index.Merge(w.T.Context(), index.Thoroughly)
		case 2:
			merges.Go(func() { w.Index.Merge(w.T.Context(), index.Thoroughly) })
		}
		w.Feed(w.Frames[:count]...)
		w.Frames = w.Frames[count:]
	}
}

// Upsets is the number of ways that Upset has.
const Upsets = 6

// Upset is Flush by a different way each time, of all in which an index comes by its rows.
func (w *World) Upset() {
	w.T.Helper()
	[Upsets]func(){w.Resume, w.replay, w.afresh, w.Flush, w.reload, w.Reboot}[w.upsets%Upsets]()
	w.upsets++
}

// Reboot goes on with a node that has only the store to go by.
func (w *World) Reboot() {
	w.Flush()
	w.Config.CacheDir = w.T.TempDir()
	w.restart(w.Config)
}

// Resume goes on with a node that has only the cache to go by.
func (w *World) Resume() {
	w.Flush()
	w.resume()
}

// replay starts from a cache that lacks the frames, and finds them in the log.
func (w *World) replay() {
	w.flushPastTheCache()
	w.resume()
}

// afresh passes over such a cache, as verify does. Such a node has no log, and so no feed.
func (w *World) afresh() {
	if w.NeedsFeed {
		w.Reboot()
		return
	}
	w.flushPastTheCache()
	config := w.Config
	config.Afresh = true
	w.restart(config)
}

func (w *World) reload() {
	w.Flush()
	loss, err := w.Load(w.T.Context())
	testkit.Must(w.T, err)
	testkit.Equal(w.T, "the rows that the store lacks", loss, record.Loss{})
}

func (w *World) flushPastTheCache() {
	config := w.Config
	config.CacheDir = w.T.TempDir()
	w.restart(config)
	w.Flush()
}

func (w *World) resume() {
	scans := w.Redis.Calls("scan")
	w.restart(w.Config)
	testkit.Equal(w.T, "scans by a start from the cache, which only counts the rows", w.Redis.Calls("scan")-scans, 1)
}

func (w *World) restart(config node.Config) {
	w.Stop()
	w.Node = nodetest.Join(w.T, w.Redis, config)
}
