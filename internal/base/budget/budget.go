// Package budget shares a fixed amount of memory among the requests in flight.
//
// A request that holds little is not counted. Any other has all its bytes in one
// of three accounts:
//
//   - the common one;
//   - the reserve, which keeps ordinary requests going while slow clients fill that;
//   - the overdraft, which lets one request at a time take all that it needs, so
//     that holders who all want more cannot block each other.
package budget

import (
	"context"
	"errors"
	"sync"
	"time"
)

const (
	commonBytes  = 16 << 20
	reserveBytes = 6 << 20
	// freeBytes is what a request may hold uncounted. The limit on connections bounds the sum.
	freeBytes = 24 << 10
	// The reserve takes requests of up to these sizes, while they are worked on and while they are sent.
	ordinaryWork   = 1 << 20
	ordinaryAnswer = 128 << 10
	patience       = 3 * time.Second
)

// RetryAfter is the header's value in a refusal.
const RetryAfter = "3"

// ErrBusy is the cause of a refusal, in words for the client.
var ErrBusy = errors.New("the server has too many large requests in flight; try again")

type account struct{ used int }

// A Budget is one process's. The zero Budget is ready.
type Budget struct {
	mu                         sync.Mutex
	common, reserve, overdraft account
	// eased closes when an account has more room. It is nil if nobody waits.
	eased chan struct{}
}

// take makes s hold size bytes. The reserve is open to it if that is at most ordinary.
func (b *Budget) take(ctx context.Context, s *Share, size, ordinary int, mayWait bool) bool {
	if size <= freeBytes && s.account == nil {
		s.size = size
		return true
	}
	moved, eased := b.move(s, size, ordinary)
	if moved || !mayWait {
		return moved
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for eased != nil {
		select {
		case <-eased:
			moved, eased = b.move(s, size, ordinary)
		case <-ctx.Done():
			return false
		}
	}
	return moved
}

// move puts s in the first account that has room. Failing that, it returns what to wait for, if s may.
func (b *Budget) move(s *Share, size, ordinary int) (moved bool, eased <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	var to *account
	switch {
	case size <= freeBytes:
	case b.common.besides(s)+size <= commonBytes:
		to = &b.common
	case size <= ordinary && b.reserve.besides(s)+size <= reserveBytes:
		to = &b.reserve
	case b.overdraft.besides(s) == 0:
		to = &b.overdraft
	case s.account == &b.reserve && b.reserve.used > reserveBytes/2:
		return false, nil // or those that have outgrown the reserve would fill it while they wait
	default:
		if b.eased == nil {
			b.eased = make(chan struct{})
		}
		return false, b.eased
	}
	if s.account != nil {
		s.account.used -= s.size
		if b.eased != nil && (to != s.account || size < s.size) {
			close(b.eased)
			b.eased = nil
		}
	}
	if to != nil {
		to.used += size
	}
	s.account, s.size = to, size
	return true, nil
}

// besides is what others than s hold in a.
func (a *account) besides(s *Share) int {
	if s.account == a {
		return a.used - s.size
	}
	return a.used
}
