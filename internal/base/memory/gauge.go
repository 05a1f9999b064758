package memory

import (
	"fmt"
	"runtime"
	"sync"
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
	tightAbove, fullAbove, loadBelow = 78, 88, 100
	// slack is how far the heap must fall to leave a level, so that it does not flicker.
	slack = 5
	// recheck is how often a heap that is not Roomy is measured afresh.
	recheck = 5 * time.Second
)

// A Gauge follows the level. It is safe for concurrent use.
type Gauge struct {
	// Relieve gives up what can be had again, such as a cache.
	Relieve func()

	mu        sync.Mutex
	level     Level
	collected time.Time
}

// Level measures the heap.
func (g *Gauge) Level() Level {
	g.mu.Lock()
	defer g.mu.Unlock()
	rising := Read().level(g.level) > g.level
	if rising {
		g.Relieve()
	}
	if rising || g.level != Roomy && time.Since(g.collected) > recheck {
		runtime.GC() // the last collection may have counted what was only passing through
		g.collected = time.Now()
	}
	g.level = Read().level(g.level)
	return g.level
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

// RoomToLoad fails if the index has filled the whole limit.
func (g *Gauge) RoomToLoad() error {
	if !Read().over(loadBelow) {
		return nil
	}
	g.Relieve()
	runtime.GC()
	if Read().over(loadBelow) {
		return Lack()
	}
	return nil
}

// Lack says that memory is short, and what to do.
func Lack() error {
	u := Read()
	return fmt.Errorf("the index takes %d MiB of a GOMEMLIMIT of %d MiB; give the daemon more memory, or a --cache-dir with room",
		u.LiveBytes>>20, u.LimitBytes>>20)
}
