package index

import (
	"sync"

	"endorsed/internal/index/segment"
)

// A damaged block of a file reads as nothing, so all that was worked out from it is in doubt: an answer, a
// plan, and the flags of every later snapshot. All those snapshots share one health. Whoever reads asks Err
// before anything leaves the process, and whoever keeps the index waits on Damaged and starts it afresh.

// ErrDamaged means that what was read must not be used.
var ErrDamaged = segment.ErrDamaged

type health struct {
	damaged chan struct{}
	fail    func()
}

func newHealth() *health {
	damaged := make(chan struct{})
	return &health{damaged, sync.OnceFunc(func() { close(damaged) })}
}

func (h *health) failed() bool {
	select {
	case <-h.damaged:
		return true
	default:
		return false
	}
}

// Err is ErrDamaged if damage has been met by now, or s is from the rebuilding that follows.
func (s *Snapshot) Err() error {
	if s.partial || s.health.failed() {
		return ErrDamaged
	}
	return nil
}

// Err is that of the current snapshot.
func (x *Index) Err() error { return x.current.Load().Err() }

// Damaged returns a channel that closes if the index, as it is now, turns out to be damaged.
func (x *Index) Damaged() <-chan struct{} { return x.current.Load().health.damaged }

// DropIfDamaged empties a damaged index, and reports whether it did.
func (x *Index) DropIfDamaged() bool {
	x.merging.Lock()
	defer x.merging.Unlock()
	x.writing.Lock()
	defer x.writing.Unlock()
	old := x.current.Load()
	if !old.health.failed() {
		return false
	}
	empty := x.emptySnapshot(old.seed)
	empty.partial = true
	x.publish(empty, x.ledger.clear)
	return true
}
