package ingest

import (
	"slices"
	"sync"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

// A busy account's events are taken out of the queue, and go back to its front when they are due or
// when a commit is made anyway. All that came after them is planned meanwhile, and nearly all of that
// is strangers' events, which change nothing. Its cursor stays unsaved, and follows them back.
//
// The events of an account that rests are costly in themselves, so they join no other commit. That
// is then stored without a cursor, and a crash replays it.

// delayed has those events. Only the writer changes it.
type delayed struct {
	items  []item
	weight int
	// due is when they get a commit of their own, and zero if they wait for the idle one.
	due, rested time.Time

	mu       sync.Mutex
	accounts map[syntax.DID]bool
	uris     map[string]bool
}

// DelayedAccounts counts the accounts that have events waiting for a commit.
func (d *delayed) DelayedAccounts() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.accounts)
}

func (d *delayed) delays(uri string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.uris[uri]
}

// author returns the account whose own doing an item is, if any, and whether it only takes something away.
func (it *item) author() (did syntax.DID, removes bool) {
	switch c := it.change.(type) {
	case record.Write:
		return c.DID(), c.CID == ""
	case record.AccountEvent:
		return c.DID, c.Status != record.Active
	case record.IdentityEvent:
		return c.DID, false
	case record.Resync:
		return c.DID, false
	}
	return "", false
}

// needsCommit is false for an event, and for progress that can wait.
func (it *item) needsCommit() bool {
	did, _ := it.author()
	progress, _ := it.change.(record.Progress)
	return did == "" && !progress.Lazy
}

// sift delays the events of busy accounts, if nothing else that is pending needs a commit. Otherwise it ends all delay.
func (w *Writer) sift(now time.Time) {
	if slices.ContainsFunc(w.pending, func(it item) bool { return it.needsCommit() }) {
		w.resume(true)
		return
	}
	w.pending = slices.DeleteFunc(w.pending, func(it item) bool { return w.delay(it, now) })
	if d := &w.delayed; d.weight >= batchBytes || !d.due.IsZero() && !now.Before(d.due) {
		w.resume(false)
	}
}

func (w *Writer) delay(it item, now time.Time) bool {
	did, removes := it.author()
	t, remembered := w.tabs.recent.Peek(did)
	d, limits := &w.delayed, w.config.Limits
	if !remembered && !d.accounts[did] {
		return false
	}
	spent, sets := t.spent.In(now), w.view.Usage(did).Sets
	due := now.Add(max(t.paced.Sub(now.Add(promptCommits*longestDelay)), t.rested.Sub(now.Add(patientRest)), 0))
	pays := limits.affords(spent, sets, limits.tenths(8))
	if pays && !due.After(now) && !d.accounts[did] {
		return false
	}
	if (pays || removes && used(spent, sets) < limits.tenths(9)+deleteCommands) && (d.due.IsZero() || due.Before(d.due)) {
		d.due = due
	}
	if rested := t.rested.Add(-patientRest); rested.After(d.rested) {
		d.rested = rested
	}
	if it.arrived != 0 && it.arrived < w.unsaved[record.Cursor] {
		it.arrived = 1 // it is a replay, which the stored cursor will not show
	}
	w.pendingWeight, d.weight, d.items = w.pendingWeight-it.weight, d.weight+it.weight, append(d.items, it)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.accounts[did] = true
	if write, ok := it.change.(record.Write); ok && !removes {
		d.uris[write.URI] = true
	}
	return true
}

// resume puts the delayed events back. They ride if the commit is not made for them.
func (w *Writer) resume(ride bool) {
	d := &w.delayed
	if d.items == nil {
		return
	}
	for i := range d.items {
		d.items[i].rides = ride
	}
	for name, value := range w.unsaved {
		d.items = append(d.items, item{change: record.Progress{Mark: record.Mark{Name: name, Value: value}, Lazy: true}})
	}
	clear(w.unsaved)
	w.pending, w.pendingWeight = append(d.items, w.pending...), w.pendingWeight+d.weight
	d.items, d.weight, d.due, d.rested = nil, 0, time.Time{}, time.Time{}
}

// forget follows the commit that took the delayed events, or the first part of them.
func (d *delayed) forget() {
	d.mu.Lock()
	defer d.mu.Unlock()
	clear(d.accounts)
	clear(d.uris)
}
