package ingest

import (
	"time"

	"endorsed/internal/base/skip"
	"endorsed/internal/record"
)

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
	return p.limits.affords(a.total(), a.usage.Subjects+a.promised, p.limits.tenths(tenths))
}

// limitOn returns the limit that refuses a version of some size in the place of old, if any. No account
// has more subjects than it could pay to leave and to join again within one month.
func (p *plan) limitOn(a *account, old *version, size int, subject string) record.Limit {
	joins := subject != "" && (old == nil || old.subject != subject)
	if old != nil {
		size -= old.size
	}
	switch {
	case !p.affords(a, forWrites), joins && p.limits.Commands > 0 && 2*a.usage.Subjects+a.promised >= p.limits.tenths(forWrites):
		return record.OverAllowance // first, or an account that cannot pay could have a commit for each change of limit
	case p.limits.refusesSize(a.usage, old == nil, size):
		return record.OverSize
	}
	return ""
}

// affordsReturn reports whether a hidden account can pay to join the keys of its subjects again. A new month always has room for that.
func (p *plan) affordsReturn(a *account) bool {
	most := p.limits.tenths(forWrites)
	return p.limits.Commands == 0 || used(a.total(), min(2*a.usage.Subjects, most)) <= most+deleteCommands/4
}

// refuse stores an edit without its body, since the version before it must not be served.
func (p *plan) refuse(a *account, w record.Write, old *version, limit record.Limit) {
	if old != nil && old.CID == w.CID && !w.Repairs {
		return // only its rev is new
	}
	p.skip(overLimit[limit], w.URI, nil)
	a.Over, a.cutShort = limit, a.cutShort || w.Backfilled
	if limit == record.OverAllowance {
		p.putOff(a, readRepo)
	}
	if old.live() && old.size > 0 {
		p.replace(a, old, p.withBody(p.version(w, old, record.Facts{}).Record, ""))
	}
}

// putOff changes nothing when repeated, so a flood costs one commit. For that
// reason a visit that begins before Due settles nothing.
func (p *plan) putOff(a *account, work record.Work) {
	a.Over, a.Task.Work, a.Task.Tried = record.OverAllowance, a.Task.With(work).With(readRepo), false
	if a.Task.Due <= p.now {
		a.Task.Due = p.now + postponement.Microseconds()
	}
}

// reviewLimit follows a visit. sync is that of its listing, if it made one.
func (p *plan) reviewLimit(a *account, sync *record.Sync) {
	switch {
	case sync != nil && a.cutShort:
		a.Sync.Digest, a.cutShort = 0, false // so that it is listed again
	case sync != nil && sync.Digest != 0 && a.Status == record.Active:
		a.Over = ""
	}
	switch {
	case a.Over != record.OverAllowance || a.Task.Repo != record.Current:
	case a.Status == record.Active && !p.affords(a, forWrites):
		p.putOff(a, readRepo)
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
		if a.pays {
			p.payers++
		}
	}
	for _, a := range p.accounts {
		if a.pays {
			a.cost.Commands += commitCommands / p.payers
		}
		if a.acted && !p.affords(a, forWrites) {
			a.Cascaded = nil // its row is written again at each hiding, and so must be small
		}
		if a.changed() {
			a.cost.Bytes += trafficOf(string(a.DID), "", 1000+21*len(a.Cascaded))
		}
		if a.acted && p.unnoted(a) {
			a.Spent = a.total()
		}
	}
}

func (p *plan) unnoted(a *account) bool {
	step := max(p.limits.Commands/100, 1)
	return a.known && p.limits.Commands > 0 && used(a.total(), 0) >= used(a.Spent.In(time.UnixMicro(p.now)), step)
}
