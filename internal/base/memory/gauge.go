package memory

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// A Level is how much may still be added to the heap.
type Level int

// The levels, in order.
const (
	Roomy Level = iota // anything
	Tight              // only what is essential
	Full               // nothing
)

// The live heap's percentages of GOMEMLIMIT. The index stops growing well before a start
// would stop loading it, so what one process has stored the next can always load.
const (
	tightAbove, fullAbove, loadBelow = 75, 85, 100
	// slack is how far the heap must fall to leave a level, so that it does not flicker.
	slack = 5
	// recheck is how often a heap that is not Roomy is measured afresh.
	recheck = 5 * time.Second
)

// A Gauge follows the level. It is safe for concurrent use.
type Gauge struct {
	// AtRest calls measure while the process holds as little as it can: no cache, and no work half done.
	AtRest func(measure func())
	// Cached returns the bytes that AtRest would give up.
	Cached func() int

	level     atomic.Int64
	mu        sync.Mutex
	collected time.Time
}

// Level measures the heap. It may wait for work to end, since a passing peak must raise no level.
func (g *Gauge) Level() Level {
	g.mu.Lock()
	defer g.mu.Unlock()
	level := g.fall()
	if Read().level(level) > level {
		level = g.measure().level(level)
		g.level.Store(int64(level))
	}
	return level
}

// Glance is Level without the waiting, so it notices only a fall.
func (g *Gauge) Glance() Level {
	free := g.mu.TryLock()
	if !free {
		return Level(g.level.Load())
	}
	defer g.mu.Unlock()
	return g.fall()
}

func (g *Gauge) fall() Level {
	level := Level(g.level.Load())
	if level == Roomy {
		return level
	}
	if time.Since(g.collected) > recheck {
		runtime.GC()
		g.collected = time.Now()
	}
	u := Read()
	u.LiveBytes -= min(uint64(g.Cached()), u.LiveBytes)
	level = min(level, u.level(level))
	g.level.Store(int64(level))
	return level
}

func (g *Gauge) measure() (u Usage) {
	g.AtRest(func() {
		runtime.GC() // the last collection counted what was only passing through
		u = Read()
	})
	return u
}

func (u Usage) level(was Level) Level {
	switch {
	case u.over(fullAbove) || was == Full && u.over(fullAbove-slack):
		return Full
	case u.over(tightAbove) || was != Roomy && u.over(tightAbove-slack):
		return Tight
	}
	return Roomy
}

// RoomToLoad fails if the index has filled the whole limit. Near it, each call collects:
// left to itself, Go then lets the heap run far past the limit to spare the processor.
func (g *Gauge) RoomToLoad() error {
	if Scarce() && g.measure().over(loadBelow) {
		return Lack()
	}
	return nil
}

// Scarce reports whether the last collection found no room for work that can wait.
func Scarce() bool { return Read().over(tightAbove) }

// Lack says that memory is short, and what to do.
func Lack() error {
	u := Read()
	return fmt.Errorf("the index and the work in hand take %d MiB of a GOMEMLIMIT of %d MiB; give the daemon more memory, or a --cache-dir with room",
		u.LiveBytes>>20, u.LimitBytes>>20)
}
