package ingest

import (
	"endorsed/internal/record"
	"endorsed/store"
)

// label keeps the newer of a label and the one that is stored, and decides anew whether that hides
// its subject. So handing in a stored label again is how an expiry takes effect.
func (p *plan) label(label record.Label) {
	old, stored := p.labels[label.Key()]
	if !stored {
		old, stored = p.snapshot.StoredLabel(label)
	}
	if stored && !label.Supersedes(old) {
		label = old
	}
	if p.snapshot.Meta(record.Led) != 0 { // or else no daemon has named its labelers yet, and an export's word stands
		label.Enforced = label.Hides(p.now, p.meta)
	}
	if stored && label == old {
		return
	}
	p.labels[label.Key()], p.expiresLabels = label, p.expiresLabels || label.Exp != 0
	switch {
	case label.Enforced && !old.Enforced:
		p.countTakedown(label, +1)
	case old.Enforced && !label.Enforced:
		p.countTakedown(label, -1)
	}
}

// takenDown reports whether any labeler hides a URI or a DID, after the changes so far.
func (p *plan) takenDown(subject string) bool {
	return p.snapshot.Takedowns(subject)+p.takedowns[subject] > 0
}

// countTakedown follows a label that begins or ends to hide its subject.
func (p *plan) countTakedown(label record.Label, sign int) {
	ref, was := record.Ref{URI: label.URI}, p.takenDown(label.URI)
	p.takedowns[label.URI] += sign
	p.account(ref.DID()) // present, so that finish announces it
	if label.OnAccount() || p.takenDown(label.URI) == was {
		return
	}
	v := p.current(label.URI)
	if !v.live() {
		return
	}
	if was {
		p.announce(record.Create, v)
	} else {
		p.announceGone(v, record.Hidden).Status = record.Takendown
	}
}

// statuses returns an account's status before the plan and after it. A labeler's takedown overrules the network's word.
func (p *plan) statuses(a *account) (before, after record.Status) {
	before, after = a.before.Status, a.Status
	stored := p.snapshot.Takedowns(string(a.DID))
	if stored > 0 {
		before = record.Takendown
	}
	if stored+p.takedowns[string(a.DID)] > 0 {
		after = record.Takendown
	}
	return before, after
}

// announceAccount logs that an account is reactivated, is hidden, or is hidden for another reason. A reader
// may keep the records of a deactivated account, and must then hear of its takedown. One that is
// erased needs no word, as each of its records has a delete.
func (p *plan) announceAccount(a *account, commit *store.Commit) {
	switch before, after := p.statuses(a); {
	case !a.wasKnown || a.Blocked || a.Status == record.Deleted:
	case after == record.Active && (before != record.Active || a.before.Blocked):
		commit.Reactivated = append(commit.Reactivated, a.DID)
	case after != before:
		commit.Hidden = append(commit.Hidden, record.Hiding{DID: a.DID, Status: after})
	}
}
