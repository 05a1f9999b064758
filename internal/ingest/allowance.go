package ingest

import (
	"strings"
	"sync"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/base/lru"
	"endorsed/internal/base/skip"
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
	// An account rests a hundred times as long as reflagging took for it, once that comes to patientRest.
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

// A budget is what the writer remembers of an account.
type budget struct {
	spent record.Spending
	// Each of its commits moves paced on by longestDelay, and the reflagging that it causes moves rested.
	// An account must wait while either is too far ahead of the clock.
	paced, rested time.Time
	// cutShort says that the listing under way has had a record refused.
	cutShort bool
}

type budgets struct {
	mu     sync.Mutex
	recent *lru.Cache[syntax.DID, budget]
}

// of takes the account's row into account, which another process may have written.
func (bs *budgets) of(a *record.Actor, now time.Time) budget {
	t, _ := bs.recent.Peek(a.DID)
	own, stored := t.spent.In(now), a.Spent.In(now)
	t.spent = record.Spending{Month: own.Month, Commands: max(own.Commands, stored.Commands), Bytes: max(own.Bytes, stored.Bytes)}
	return t
}

func (bs *budgets) change(a *record.Actor, now time.Time, change func(*budget)) {
	bs.mu.Lock()
	defer bs.mu.Unlock()
	t := bs.of(a, now)
	change(&t)
	bs.recent.Add(syntax.DID(strings.Clone(string(a.DID))), t, 1)
}

// advance moves a time on by a step, from now at the earliest. It ends no more than longestDelay past its tolerance.
func advance(t, now time.Time, step, tolerance time.Duration) time.Time {
	return now.Add(min(max(t.Sub(now), 0)+step, tolerance+longestDelay))
}

// Charge counts one command that an account's signed request is about to cause. It refuses those before any of the account's records.
func (w *Writer) Charge(did syntax.DID) (err error) {
	s := w.index.Acquire()
	defer s.Release()
	actor, _ := s.Actor(did)
	w.budgets.change(&actor, w.config.Now(), func(t *budget) {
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
		if !a.bill.acted {
			continue
		}
		w.budgets.change(&a.before, now, func(t *budget) {
			t.spent.Commands, t.spent.Bytes = t.spent.Commands+a.bill.cost.Commands, t.spent.Bytes+a.bill.cost.Bytes
			t.cutShort = a.bill.cutShort
			if a.bill.pays && p.payers > 0 && w.config.Limits.Commands > 0 {
				t.paced = advance(t.paced, now, longestDelay/time.Duration(p.payers), promptCommits*longestDelay)
			}
		})
		if p.spendingUnsaved(a) { // the cost of its public keys was known only once its row was made
			w.unsavedSpending = append(w.unsavedSpending, a.DID)
		}
	}
	for did, rows := range p.reflagCosts {
		w.budgets.change(&record.Actor{DID: did}, now, func(t *budget) { t.rested = advance(t.rested, now, time.Duration(rows)*restPerRow, patientRest) })
	}
}

var overLimit = map[record.Limit]skip.Cause{record.OverSize: "author_over_size_limit", record.OverAllowance: "author_over_command_limit"}

// A bill is what an account has spent, and what a plan adds to that.
type bill struct {
	spent, cost record.Spending
	// promised is the most that the plan's new subjects can add to the commands that it has used.
	promised int
	// acted says that the changes are its own doing, and pays that the commit is made for them.
	acted, pays bool
	cutShort    bool
}

func (b *bill) total() record.Spending {
	return record.Spending{Month: b.spent.Month, Commands: b.spent.Commands + b.cost.Commands, Bytes: b.spent.Bytes + b.cost.Bytes}
}

// prepay charges for commits that will not be seen to be the account's.
func (b *bill) prepay(commits int) {
	b.acted, b.cost.Commands = true, b.cost.Commands+commits*commitCommands
}

// affords reports whether an account has used less than some tenths of its allowance.
func (p *plan) affords(a *account, tenths int) bool {
	return p.limits.affords(a.bill.total(), a.usage.Subjects+a.bill.promised, p.limits.tenths(tenths))
}

// limitOn returns the limit that refuses a version of some size in the place of old, if any. No account
// has more subjects than it could pay to leave and to join again within one month.
func (p *plan) limitOn(a *account, old *version, size int, subject string) record.Limit {
	joins := subject != "" && (old == nil || old.subject != subject)
	if old != nil {
		size -= old.size
	}
	switch {
	case !p.affords(a, forWrites), joins && p.limits.Commands > 0 && 2*a.usage.Subjects+a.bill.promised >= p.limits.tenths(forWrites):
		return record.OverAllowance // first, or an account that cannot pay could have a commit for each change of limit
	case p.limits.refusesSize(a.usage, old == nil, size):
		return record.OverSize
	}
	return ""
}

// affordsReactivation reports whether a hidden account can pay to join the keys of its subjects again. A new month always has room for that.
func (p *plan) affordsReactivation(a *account) bool {
	most := p.limits.tenths(forWrites)
	return p.limits.Commands == 0 || used(a.bill.total(), min(2*a.usage.Subjects, most)) <= most+deleteCommands/4
}

// refuse stores an edit without its body, since the version before it must not be served.
func (p *plan) refuse(a *account, w record.Write, old *version, limit record.Limit) {
	if old != nil && old.CID == w.CID && !w.Repairs {
		return // only its rev is new
	}
	p.skip(overLimit[limit], w.URI)
	a.Over, a.bill.cutShort = limit, a.bill.cutShort || w.Backfilled
	if limit == record.OverAllowance {
		p.postpone(a, readRepo)
	}
	if old.live() && old.size > 0 {
		p.replace(a, old, p.withBody(p.version(w, old, record.Facts{}).Record, ""))
	}
}

// postpone changes nothing when repeated, so a flood costs one commit. For that
// reason a resync that begins before Due settles nothing.
func (p *plan) postpone(a *account, work record.Work) {
	a.Over, a.Task.Work, a.Task.Tried = record.OverAllowance, a.Task.With(work).With(readRepo), false
	if a.Task.Due <= p.now {
		a.Task.Due = p.now + postponement.Microseconds()
	}
}

// reviewLimit follows a resync. sync is that of its listing, if it made one.
func (p *plan) reviewLimit(a *account, sync *record.Sync) {
	switch {
	case sync != nil && a.bill.cutShort:
		a.Sync.Digest, a.bill.cutShort = 0, false // so that it is listed again
	case sync != nil && sync.Digest != 0 && a.Status == record.Active:
		a.Over = ""
	}
	switch {
	case a.Over != record.OverAllowance || a.Task.Repo != record.Current:
	case a.Status == record.Active && !p.affords(a, forWrites):
		p.postpone(a, readRepo)
	default:
		a.Over = ""
	}
}

// trafficOf is no less than the bytes that a row causes: its value and key, its entry in the log, which
// is read back twice, and its drop. A subject is in the log too, where one byte of it may take six.
func trafficOf(uri, subject string, size int) int { return size + 5*len(uri) + 20*len(subject) + 700 }

// bill shares out the commit, and notes in an account's row each hundredth of its allowance.
func (p *plan) bill() {
	for _, a := range p.accounts {
		if a.bill.pays {
			p.payers++
		}
	}
	for _, a := range p.accounts {
		if a.bill.pays {
			a.bill.cost.Commands += commitCommands / p.payers
		}
		if a.bill.acted && !p.affords(a, forWrites) {
			a.Cascaded = nil // its row is written again at each hiding, and so must be small
		}
		if a.changed() {
			a.bill.cost.Bytes += trafficOf(string(a.DID), "", 1000+21*len(a.Cascaded))
		}
		if a.bill.acted && p.spendingUnsaved(a) {
			a.Spent = a.bill.total()
		}
	}
}

func (p *plan) spendingUnsaved(a *account) bool {
	step := max(p.limits.Commands/100, 1)
	return a.known && p.limits.Commands > 0 && used(a.bill.total(), 0) >= used(a.Spent.In(time.UnixMicro(p.now)), step)
}
