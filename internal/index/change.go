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

// A Change is the step from one snapshot to the next. It lasts, with all that it gives, until that one is current.
type Change struct {
	Before, After *Snapshot
	// Records has each version of a record that came or went, was shown or hidden, or had a flag changed by a judge. Some come twice.
	Records []Changed
	// Accounts has the DIDs whose rows or takedowns changed.
	Accounts []string
	Strain   Strain

	labels []changedLabel
	usage  map[hash]Usage // that each author gains
}

// Changed is a record, with the account whose doing its change is.
type Changed struct {
	Entry
	Cause string
}

// Rows returns the most records that an account has in either snapshot, tombstones too. It reads none of them.
func (c *Change) Rows(did string) int {
	author := c.After.seed.hash(did)
	return c.After.index.ledger.usageOf(author).Rows + max(c.usage[author].Rows, 0)
}

func (c *Change) noteRecord(e Entry, cause string) {
	if c != nil {
		c.Records = append(c.Records, Changed{e, cause})
	}
}

func (c *Change) noteAccount(did string) {
	if c != nil {
		c.Accounts = append(c.Accounts, did)
	}
}

// A KeyDiff is how a change alters one key, with the first account that touched it.
type KeyDiff struct {
	record.KeyChange
	Cause string
	// Whole is all that the key holds afterwards, if it is small, is not inherited, and both gains and loses members.
	Whole []record.Member
}

// smallKey is the bytes that a hosted Redis bills about as it does one command.
const smallKey = 20_000

// A touched key has the members to compare, and those of them that Redis has wrong whatever the last snapshot says.
type touched struct {
	KeyDiff
	kind           *KeyKind
	members, wrong []string
	whole          bool
	rows           int // that comparing it has read
}

// Diffs returns what the change does to the public keys, and mends some drifts with it. It adds to Strain as a judge does.
// The store waits for this, so a large change is compared on several processors.
func (c *Change) Diffs(mends []record.Drift) (diffs []*KeyDiff) {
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
			c.Strain[syntax.DID(strings.Clone(t.Cause))] += excess
		}
		if t.Clear || len(t.Put)+len(t.Remove) > 0 {
			diffs = append(diffs, &t.KeyDiff)
		}
	}
	return diffs
}

func (c *Change) touches(kind *KeyKind, mends []record.Drift) map[string]*touched {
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
		t.members, t.whole = append(t.members, member), t.whole || member == "" && kind.Type != record.Set
	})
	for _, drift := range mends {
		if drift.Kind == kind.Word {
			t := key(drift.Name, "")
			t.members = append(append(t.members, drift.Missing...), drift.Extra...)
			t.wrong = append(append(t.wrong, drift.Missing...), drift.Extra...)
			t.Clear, t.whole = t.Clear || drift.WrongType, kind.Type != record.Set
		}
	}
	return keys
}

func (c *Change) compare(keys []*touched) {
	var t *touched
	before, after := c.Before.copyTo(new(Snapshot)), c.After.copyTo(new(Snapshot))
	before.meter = func(rows int) bool {
		t.rows += rows
		return true
	}
	after.meter = before.meter
	var old, next []record.Member
	for _, t = range keys {
		slices.Sort(t.members)
		t.members = slices.Compact(t.members)
		old, next = t.appendHeld(old[:0], before), t.appendHeld(next[:0], after)
		t.subtract(old, next)
		switch {
		case t.Remove == nil || t.kind.Inherited: // Redis may have members of it that the index does not know
		case t.Put != nil:
			t.Whole, _ = t.kind.Collect(after, t.Name, smallKey)
		case t.kind.IsEmpty(after, t.Name):
			t.Clear, t.Remove = true, nil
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
	if t.whole {
		return slices.AppendSeq(members, t.kind.Holds(s, t.Name))
	}
	for _, member := range t.members {
		if value, found := t.kind.Value(s, t.Name, member); found {
			members = append(members, record.Member{Name: member, Value: value})
		}
	}
	return members
}
