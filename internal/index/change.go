package index

import (
	"maps"
	"runtime"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"golang.org/x/sync/errgroup"

	"endorsed/internal/record"
)

// A Delta is the step from one snapshot to the next. It lasts, with all that it gives, until that one is current.
type Delta struct {
	Before, After *Snapshot
	// Records has each version of a record that came or went, was shown or hidden, or had a flag changed by a judge. Some come twice.
	Records []Changed
	// Accounts has the DIDs whose rows or takedowns changed.
	Accounts []string
	Costs    Costs

	labels []changedLabel
}

// Changed is a record, with the account whose doing its change is.
type Changed struct {
	Entry
	Cause string
}

// MayHaveOver reports whether an account may have more than so many records, here or at the other end of a Change.
// It reads none of them. Only the snapshots of a Change know, and any other says yes.
func (s *Snapshot) MayHaveOver(did string, records int) bool {
	author := s.seed.hash(did)
	return s.gained == nil || s.index.ledger.usageOf(author).Rows+max(s.gained[author].Rows, 0) > records
}

func (c *Delta) noteRecord(e Entry, cause string) {
	if c != nil {
		c.Records = append(c.Records, Changed{e, cause})
	}
}

func (c *Delta) noteAccount(did string) {
	if c != nil {
		c.Accounts = append(c.Accounts, did)
	}
}

// A KeyDiff is how a change alters one key, with the first account that touched it.
type KeyDiff struct {
	record.KeyChange
	Cause string
	// Whole is all that the key holds afterwards, if it and the store are small, and it is not inherited and both gains and loses members.
	Whole []record.Member
}

const (
	// smallKey is the bytes that a hosted Redis bills about as it does one command.
	smallKey = 20_000
	// smallStore is more rows than a free database holds. Past it, to read a whole key costs too much of a slow disk's time.
	smallStore = 300_000
)

// A touched key has the members to compare, and those of them that Redis has wrong whatever the last snapshot says.
type touched struct {
	KeyDiff
	kind           *KeyKind
	members, wrong []string
	rows           int // that comparing it has read
}

// Diffs returns what the change does to the public keys, and mends some drifts with it. It adds to Strain as a judge does.
// The store waits for this, so a large change is compared on several processors.
func (c *Delta) Diffs(mends []record.Drift) (diffs []*KeyDiff) {
	const usualRows, keysPerTurn = 1000, 64
	var keys []*touched
	for _, kind := range c.After.KeyKinds() {
		keys = slices.AppendSeq(keys, maps.Values(c.touches(kind, mends)))
	}
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for some := range slices.Chunk(keys, keysPerTurn) {
		group.Go(func() error {
			c.compare(some)
			return nil
		})
	}
	_ = group.Wait() // none fails
	for _, t := range keys {
		if excess := t.rows - usualRows - 2*len(t.members); excess > 0 && t.Cause != "" {
			c.Costs[syntax.DID(strings.Clone(t.Cause))] += excess
		}
		if t.Clear || len(t.Put)+len(t.Remove) > 0 {
			diffs = append(diffs, &t.KeyDiff)
		}
	}
	return diffs
}

func (c *Delta) touches(kind *KeyKind, mends []record.Drift) map[string]*touched {
	keys := map[string]*touched{}
	key := func(name, cause string) *touched {
		if keys[name] == nil {
			keys[name] = &touched{kind: kind, KeyDiff: KeyDiff{Cause: cause}}
			keys[name].PublicKey = kind.Key(name)
		}
		return keys[name]
	}
	kind.Touched(c, func(name, member, cause string) {
		t := key(name, cause)
		t.members = append(t.members, member)
	})
	for _, drift := range mends {
		if drift.Kind == kind.Word {
			t := key(drift.Name, "")
			t.members = append(append(t.members, drift.Missing...), drift.Extra...)
			t.wrong = append(append(t.wrong, drift.Missing...), drift.Extra...)
			t.Clear = t.Clear || drift.WrongType
		}
	}
	return keys
}

func (c *Delta) compare(keys []*touched) {
	var t *touched
	before, after := c.Before.copyTo(new(Snapshot)), c.After.copyTo(new(Snapshot))
	before.meter = func(rows int) bool {
		t.rows += rows
		return true
	}
	after.meter = before.meter
	small := after.Meta(record.Rows) < smallStore
	var old, next []record.Member
	for _, t = range keys {
		if t.kind.Edge != nil {
			t.members = slices.AppendSeq(t.members, t.kind.Edge(after, t.Name, len(t.members)))
		}
		slices.Sort(t.members)
		t.members = slices.Compact(t.members)
		old, next = t.appendHeld(old[:0], before), t.appendHeld(next[:0], after)
		t.subtract(old, next)
		switch {
		case t.Remove == nil || t.kind.Inherited: // Redis may have members of it that the index does not know
		case t.Put == nil && t.kind.IsEmpty(after, t.Name):
			t.Clear, t.Remove = true, nil
		case t.Put != nil && small:
			t.Whole, _ = t.kind.Collect(after, t.Name, smallKey)
		}
	}
}

func (t *touched) subtract(old, next []record.Member) {
	left := make(map[string]*record.Member, len(old)) // what Redis has; nil where that is not known
	for i := range old {
		left[old[i].Name] = &old[i]
	}
	for _, member := range t.wrong {
		left[member] = nil
	}
	for _, member := range next {
		if held := left[member.Name]; held == nil || *held != member {
			t.Put = append(t.Put, member)
		}
		delete(left, member.Name)
	}
	t.Remove = slices.Collect(maps.Keys(left))
	if t.Type == record.Hash && t.Put != nil { // it takes the same command, and no checksum would find one that eviction had cut
		t.Put = slices.Clone(next)
	}
}

// appendHeld appends those members of the key that are to be compared.
func (t *touched) appendHeld(members []record.Member, s *Snapshot) []record.Member {
	if t.kind.Finder == nil {
		return slices.AppendSeq(members, t.kind.Holds(s, t.Name))
	}
	find := t.kind.Finder(s, t.Name)
	for _, member := range t.members {
		if value, found := find(member); found {
			members = append(members, record.Member{Name: member, Value: value})
		}
	}
	return members
}
