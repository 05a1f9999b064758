package index

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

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
	members, wrong []string
	cause          string
	whole, clear   bool
}

// Diffs returns what the change does to the public keys, and mends some drifts with it. It adds to Strain as a judge does.
func (c *Change) Diffs(mends []record.Drift) (diffs []KeyDiff) {
	const usualRows = 1000
	var rows int
	count := func(more int) bool {
		rows += more
		return true
	}
	d := differ{before: c.Before.copyTo(new(Snapshot)), after: c.After.copyTo(new(Snapshot))}
	d.before.meter, d.after.meter = count, count
	for _, kind := range c.After.KeyKinds() {
		for name, t := range c.touches(kind, mends) {
			rows = -usualRows - 2*len(t.members)
			diff := d.diff(kind, name, t)
			if rows > 0 && t.cause != "" {
				c.Strain[syntax.DID(strings.Clone(t.cause))] += rows
			}
			if diff.Clear || len(diff.Put)+len(diff.Remove) > 0 {
				diffs = append(diffs, diff)
			}
		}
	}
	return diffs
}

func (c *Change) touches(kind *KeyKind, mends []record.Drift) map[string]*touched {
	keys := map[string]*touched{}
	touch := func(name, member, cause string) {
		t := keys[name]
		if t == nil {
			t = &touched{cause: cause}
			keys[name] = t
		}
		t.members, t.whole = append(t.members, member), t.whole || member == "" && kind.Type != record.Set
	}
	kind.Touched(c, touch)
	for _, drift := range mends {
		if drift.Kind != kind.Word {
			continue
		}
		t := cmp.Or(keys[drift.Name], &touched{})
		t.members = append(append(t.members, drift.Missing...), drift.Extra...)
		t.wrong, t.clear = append(append(t.wrong, drift.Missing...), drift.Extra...), t.clear || drift.WrongType
		t.whole = kind.Type != record.Set
		keys[drift.Name] = t
	}
	return keys
}

// A differ keeps its room from one key to the next.
type differ struct {
	before, after *Snapshot
	old, next     []record.Member
}

func (d *differ) diff(kind *KeyKind, name string, t *touched) KeyDiff {
	slices.Sort(t.members)
	t.members = slices.Compact(t.members)
	d.old, d.next = t.appendHeld(d.old[:0], d.before, kind, name), t.appendHeld(d.next[:0], d.after, kind, name)
	diff := KeyDiff{Cause: t.cause, KeyChange: record.KeyChange{PublicKey: record.PublicKey{Kind: kind.Word, Name: name, Type: kind.Type}, Clear: t.clear}}
	left := make(map[string]*record.Member, len(d.old)) // what Redis has; nil where that is not known
	for i := range d.old {
		left[d.old[i].Name] = &d.old[i]
	}
	for _, member := range t.wrong {
		left[member] = nil
	}
	for _, member := range d.next {
		if held := left[member.Name]; held == nil || *held != member {
			diff.Put = append(diff.Put, member)
		}
		delete(left, member.Name)
	}
	diff.Remove = slices.Collect(maps.Keys(left))
	if kind.Type == record.Hash && diff.Put != nil { // for the same command, and no checksum would find one that eviction had cut
		diff.Put = slices.Clone(d.next)
	}
	switch {
	case diff.Remove == nil || kind.Inherited: // Redis may have members of it that the index does not know
	case diff.Put != nil:
		diff.Whole, _ = kind.Collect(d.after, name, smallKey)
	case kind.IsEmpty(d.after, name):
		diff.Clear, diff.Remove = true, nil
	}
	return diff
}

// appendHeld appends those members of the key that are to be compared.
func (t *touched) appendHeld(members []record.Member, s *Snapshot, kind *KeyKind, name string) []record.Member {
	if t.whole {
		return slices.AppendSeq(members, kind.Holds(s, name))
	}
	for _, member := range t.members {
		if value, found := kind.Value(s, name, member); found {
			members = append(members, record.Member{Name: member, Value: value})
		}
	}
	return members
}
