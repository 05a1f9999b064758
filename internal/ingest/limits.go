package ingest

import (
	"strings"
	"sync"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/base/lru"
	"endorsed/internal/index"
	"endorsed/internal/record"
)

// Whatever one account does, it takes at most its limits in the store, and its allowance of a calendar
// month's commands and traffic. Yet its deletes always apply. So each of its records that has a subject, and so
// a public key of its own, counts as a command already, and half of its traffic is kept for removing what it has
// stored. Nothing is kept for the few keys that are named by the account, which cost by the commit and not by the record.
//
// Most of a lone record's cost is the commit. An account that has had many of those waits up to a minute
// for the next, and at four fifths of its commands it waits for one that is made anyway. Only at nine
// tenths is anything refused. The last tenth is for the commits of its deletes.

// Limits keep one author from filling the store or spending its month. Zero turns a limit off.
type Limits struct {
	// Records and Bytes cap an author's index.Usage.
	Records, Bytes int
	// Commands is the allowance. That of traffic follows from it.
	Commands int
}

// DefaultLimits allow one author about an eighth of 256 MB, and a tenth of a free month.
var DefaultLimits = Limits{Records: 50_000, Bytes: 32 << 20, Commands: 50_000}

const (
	// The tenths of its commands that an account may use while it has commits of its own, and while its writes are taken.
	forCommits, forWrites = 8, 9
	// trafficPerCommand is in proportion to the free month's.
	trafficPerCommand = 20_000
	// commitCommands is what a commit costs before it changes any public key. Many rows take a further command for each so many bytes.
	commitCommands, bytesPerCommand = 5, 100_000
	// deleteCommands is that last tenth, less the daily backfill. It is the same under any allowance.
	deleteCommands = 4000
	// An account may have promptCommits at once, and then one in each longestDelay.
	promptCommits, longestDelay = 1500, time.Minute
	// An account rests a hundred times as long as the judges took for it, once that comes to patientRest.
	restPerRow, patientRest = 100 * time.Microsecond, 10 * time.Second
	// postponement is how long an account's work waits when it cannot be paid for.
	postponement = 24 * time.Hour
)

func (l Limits) refusesSize(u index.Usage, isNew bool, growth int) bool {
	return isNew && l.Records > 0 && u.Rows >= l.Records || growth > 0 && l.Bytes > 0 && u.Bytes+growth > l.Bytes
}

// used counts an account's commands, with those that it would take to leave the keys of its subjects.
func used(spent record.Spending, subjects int) int {
	return spent.Commands + spent.Bytes/bytesPerCommand + subjects
}

func (l Limits) tenths(n int) int { return l.Commands * n / 10 }

// affords reports whether an account has used less than some commands, and has traffic left.
func (l Limits) affords(spent record.Spending, subjects, commands int) bool {
	traffic := trafficPerCommand * max(l.Commands, DefaultLimits.Commands)
	return l.Commands == 0 || used(spent, subjects) < commands && spent.Bytes < traffic/2
}

// A tab is what the writer remembers of an account.
type tab struct {
	spent record.Spending
	// Each of its commits moves paced on by longestDelay, and each strain moves rested. Neither is behind the clock when it does.
	paced, rested time.Time
	// cutShort says that the listing under way has had a record refused.
	cutShort bool
}

type tabs struct {
	mu     sync.Mutex
	recent *lru.Cache[syntax.DID, tab]
}

// of takes the account's row into account, which another process may have written.
func (ts *tabs) of(a *record.Actor, now time.Time) tab {
	t, _ := ts.recent.Peek(a.DID)
	own, stored := t.spent.In(now), a.Spent.In(now)
	t.spent = record.Spending{Month: own.Month, Commands: max(own.Commands, stored.Commands), Bytes: max(own.Bytes, stored.Bytes)}
	return t
}

func (ts *tabs) change(a *record.Actor, now time.Time, change func(*tab)) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t := ts.of(a, now)
	change(&t)
	ts.recent.Add(syntax.DID(strings.Clone(string(a.DID))), t, 1)
}

// advance moves a time on by a step, from now at the earliest. It ends no more than longestDelay past its tolerance.
func advance(t, now time.Time, step, tolerance time.Duration) time.Time {
	return now.Add(min(max(t.Sub(now), 0)+step, tolerance+longestDelay))
}

// Charge counts one command that an account's signed request is about to cause. It refuses those before any of the account's records.
func (w *Writer) Charge(did syntax.DID) (err error) {
	actor, _ := w.actor(did)
	w.tabs.change(&actor, w.config.Now(), func(t *tab) {
		if limits := w.config.Limits; limits.affords(t.spent, w.index.Usage(did).Subjects, limits.tenths(forCommits)) {
			t.spent.Commands++
		} else {
			err = record.ErrOverAllowance
		}
	})
	return err
}

// charge follows a plan that has been stored, or had nothing to store.
func (w *Writer) charge(p *plan) {
	now := time.UnixMicro(p.now)
	for _, a := range p.accounts {
		if !a.acted {
			continue
		}
		w.tabs.change(&a.before, now, func(t *tab) {
			t.spent.Commands, t.spent.Bytes = t.spent.Commands+a.cost.Commands, t.spent.Bytes+a.cost.Bytes
			t.cutShort = a.cutShort
			if a.pays && p.payers > 0 && w.config.Limits.Commands > 0 {
				t.paced = advance(t.paced, now, longestDelay/time.Duration(p.payers), promptCommits*longestDelay)
			}
		})
		if p.unnoted(a) { // the cost of its public keys was known only once its row was made
			w.unnoted = append(w.unnoted, a.DID)
		}
	}
	for did, rows := range p.strain {
		w.tabs.change(&record.Actor{DID: did}, now, func(t *tab) { t.rested = advance(t.rested, now, time.Duration(rows)*restPerRow, patientRest) })
	}
}

func (w *Writer) actor(did syntax.DID) (record.Actor, bool) {
	s := w.index.Acquire()
	defer s.Release()
	return s.Actor(did)
}
