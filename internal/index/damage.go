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

// Err is ErrDamaged if damage has been met by now, in s or in any snapshot since the same start.
func (s *Snapshot) Err() error {
	select {
	case <-s.health.damaged:
		return ErrDamaged
	default:
		return nil
	}
}

// Err is that of the snapshot that readers get.
func (x *Index) Err() error { return x.served.Load().Err() }

// Damaged returns a channel that closes once that is not nil.
func (x *Index) Damaged() <-chan struct{} { return x.served.Load().health.damaged }
