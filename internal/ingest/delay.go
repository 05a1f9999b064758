package ingest

import (
	"fmt"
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
// The events of an account that rests are costly in themselves, so they do not join the commit of
// another event. That is then stored without a cursor, and a crash replays it.
//
// A full batch of them must be stored, whoever pays. So an account that is past its allowance cannot
// fill one: only what takes something away is kept, without its body, and only the last word on each thing.

// delayed has those events. Only the writer changes it.
type delayed struct {
	items  []item
	weight int
	// due is when they get a commit of their own, and zero if they wait for the idle one.
	due, rested time.Time

	mu       sync.Mutex
	accounts map[syntax.DID]bool
	last     map[string]int // among the items, by topic
}

// DelayedAccounts counts the accounts that have events waiting for a commit.
func (w *Writer) DelayedAccounts() int {
	d := &w.delayed
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.accounts)
}

func (d *delayed) delays(uri string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	_, found := d.last[uri]
	return found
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

// topic is the same for two events of which the later says all that matters.
func (it *item) topic() string {
	switch c := it.change.(type) {
	case record.Write:
		return c.URI
	case record.AccountEvent:
		return fmt.Sprint(c.DID, c.Status == record.Deleted)
	}
	return ""
}

// needsCommit is false for an event that has not been delayed yet, and for progress that can wait.
func needsCommit(it item) bool {
	did, _ := it.author()
	progress, _ := it.change.(record.Progress)
	return it.resumed || did == "" && !progress.Lazy
}

// delayBusyAccounts delays the events of busy accounts, if nothing else that is pending needs a commit. Otherwise it ends all delay.
func (w *Writer) delayBusyAccounts(now time.Time) {
	switch d := &w.delayed; {
	case len(w.pending) > 0 && w.pending[0].frees:
	case slices.ContainsFunc(w.pending, needsCommit):
		w.resume(true)
	default:
		w.pending = slices.DeleteFunc(w.pending, func(it item) bool { return w.delay(it, now) })
		if d.weight >= batchBytes || !d.due.IsZero() && !now.Before(d.due) {
			w.resume(false)
		}
	}
}

func (w *Writer) delay(it item, now time.Time) bool {
	did, removes := it.author()
	t, remembered := w.budgets.recent.Peek(did)
	d, limits := &w.delayed, w.config.Limits
	if !remembered && !d.accounts[did] {
		return false
	}
	spent, subjects := t.spent.In(now), w.index.Usage(did).Subjects
	rested := t.rested.Add(-patientRest)
	due := now.Add(max(t.paced.Add(-promptCommits*longestDelay).Sub(now), rested.Sub(now), 0))
	pays, over := limits.affords(spent, subjects, limits.tenths(forCommits)), !limits.affords(spent, subjects, limits.tenths(forWrites))
	if pays && !due.After(now) && !d.accounts[did] || over && !w.takesAway(it) {
		return false
	}
	if (pays || removes && used(spent, subjects) < limits.tenths(forWrites)+deleteCommands) && (d.due.IsZero() || due.Before(d.due)) {
		d.due = due
	}
	if rested.After(d.rested) {
		d.rested = rested
	}
	if it.arrived != 0 && it.arrived < w.unsavedProgress[record.Cursor] {
		it.arrived = 1 // it is a replay, which the stored cursor will not show
	}
	w.pendingWeight -= it.weight
	if write, ok := it.change.(record.Write); ok && over {
		write.Body = ""
		bare := w.prepare(write)
		it.change, it.facts, it.weight = bare.change, bare.facts, bare.weight
	}
	d.add(did, it, over)
	return true
}

// takesAway reports whether an event can change anything of an account that is past its allowance.
func (w *Writer) takesAway(it item) bool {
	write, isWrite := it.change.(record.Write)
	if !isWrite || w.delayed.delays(write.URI) {
		return it.topic() != ""
	}
	s := w.index.Acquire()
	defer s.Release()
	e := s.Undeleted(write.URI)
	return e.Exists() && (write.CID == "" || e.Size() > 0)
}

func (d *delayed) add(did syntax.DID, it item, replaces bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.accounts[did], d.weight = true, d.weight+it.weight
	if i, found := d.last[it.topic()]; found && replaces {
		it.release, d.weight = it.release+d.items[i].release, d.weight-d.items[i].weight
		d.items[i] = it
		return
	}
	d.last[it.topic()], d.items = len(d.items), append(d.items, it)
}

// resume puts the delayed events back. They piggyback if the commit is not made for them.
func (w *Writer) resume(piggyback bool) {
	d := &w.delayed
	if d.items == nil {
		return
	}
	for i := range d.items {
		d.items[i].resumed, d.items[i].piggybacks = true, piggyback
	}
	for name, value := range w.unsavedProgress {
		d.items = append(d.items, item{change: record.Progress{Meta: record.Meta{Name: name, Value: value}, Lazy: true}})
	}
	clear(w.unsavedProgress)
	w.pending, w.pendingWeight = append(d.items, w.pending...), w.pendingWeight+d.weight
	d.items, d.weight, d.due, d.rested = nil, 0, time.Time{}, time.Time{}
}

// forget follows the commit that took the delayed events, or the first part of them.
func (d *delayed) forget() {
	d.mu.Lock()
	defer d.mu.Unlock()
	clear(d.accounts)
	clear(d.last)
}
