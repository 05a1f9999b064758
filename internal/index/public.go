package index

import (
	"iter"
	"slices"
	"strings"

	"endorsed/internal/record"
)

// A public key is a function of the snapshot, and nothing else is known of it. The writer drafts the next
// snapshot before it commits. Each kind of key then says which keys that change may have touched, and the difference
// between what they hold in the two snapshots goes into the commit. An audit compares Redis with the same function.
//
// So a kind may touch too much, which only costs time. One that touches too little leaves Redis wrong.

// A KeyKind is the public keys whose names begin with one word. The texts that its functions give may be views.
type KeyKind struct {
	Word string
	Type record.KeyType
	// Names yields the name of every key that has members, once. It may yield others too.
	Names func(*Snapshot) iter.Seq[string]
	// Holds yields each member of a key once.
	Holds func(s *Snapshot, name string) iter.Seq[record.Member]
	// Has is for sets that may be large. With it, a change compares only the members that it touches, and otherwise whole keys.
	Has func(s *Snapshot, name, member string) bool
	// Touched tells what a change may have changed.
	Touched func(*Change, Touch)
	// Inherited says that programs used these keys before the daemon kept any other. One may have filled them,
	// and one may take "complete" to be about them alone.
	Inherited bool
}

// A Touch takes a key, one of its members if its kind has Has, and the account whose doing that is, if any.
type Touch func(name, member, cause string)

// Key returns the key with a name.
func (k *KeyKind) Key(name string) record.PublicKey {
	return record.PublicKey{Kind: k.Word, Name: strings.Clone(name), Type: k.Type}
}

// Lookup returns a function that gives the value of each member that a key has.
func (k *KeyKind) Lookup(s *Snapshot, name string) func(member string) (value string, found bool) {
	if k.Has != nil {
		return func(member string) (string, bool) { return "", k.Has(s, name, member) }
	}
	values := map[string]string{}
	for member := range k.Holds(s, name) {
		values[member.Name] = member.Value
	}
	return func(member string) (value string, found bool) {
		value, found = values[member]
		return value, found
	}
}

// KeyKinds returns the kinds of public key that are kept for a store: its apps', and that of labels if it has had a labeler.
func (s *Snapshot) KeyKinds() []*KeyKind {
	if s.Labelers() == nil {
		return s.index.Catalog.Kept
	}
	return append(slices.Clip(s.index.Catalog.Kept), labelKeys)
}

// A Change is the step from one snapshot to the next. It lasts until that one is current.
type Change struct {
	Before, After *Snapshot
	// Records has each version of a record that came or went, was shown or hidden, or had a flag changed by a judge. Some come twice.
	Records []Changed
	// Accounts has the DIDs whose rows or takedowns changed.
	Accounts []string
	Strain   Strain

	labels []changedLabel
}

// Changed is a record, with the account whose doing its change is.
type Changed struct {
	Entry
	Cause string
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

// A KeyDiff is how a change alters one key, with the first account that touched it. Its texts are copies.
type KeyDiff struct {
	record.KeyChange
	Cause string
	// Whole is all that the key holds afterwards, if its kind compares whole keys.
	Whole []record.Member
}

// A touched key has the members to compare, and those that Redis has wrong whatever the last snapshot says.
type touched struct {
	members, wrong []string
	cause          string
	clear          bool
}

// Diffs returns what the change does to the public keys. They also mend some drifts.
func (c *Change) Diffs(mends []record.Drift) (diffs []KeyDiff) {
	for _, kind := range c.After.KeyKinds() {
		keys := map[string]*touched{}
		key := func(name, cause string) *touched {
			if keys[name] == nil {
				keys[name] = &touched{cause: cause}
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
				t.wrong, t.clear = slices.Concat(t.wrong, drift.Missing, drift.Extra), t.clear || drift.WrongType
			}
		}
		for name, t := range keys {
			if diff := c.diff(kind, name, t); diff.Clear || len(diff.Put)+len(diff.Remove) > 0 {
				diff.PublicKey, diff.Cause = kind.Key(name), strings.Clone(t.cause)
				diffs = append(diffs, diff)
			}
		}
	}
	return diffs
}

func (c *Change) diff(kind *KeyKind, name string, t *touched) (diff KeyDiff) {
	if kind.Has == nil {
		t.members = nil
		for member := range kind.Holds(c.Before, name) {
			t.members = append(t.members, member.Name)
		}
		for member := range kind.Holds(c.After, name) {
			t.members, diff.Whole = append(t.members, member.Name), append(diff.Whole, member)
		}
	}
	before, after := kind.Lookup(c.Before, name), kind.Lookup(c.After, name)
	members := slices.Concat(t.members, t.wrong)
	slices.Sort(members)
	slices.Sort(t.wrong)
	for _, member := range slices.Compact(members) {
		old, was := before(member)
		value, is := after(member)
		_, wrong := slices.BinarySearch(t.wrong, member)
		switch {
		case was == is && old == value && !wrong:
		case is:
			diff.Put = append(diff.Put, record.Member{Name: strings.Clone(member), Value: value})
		default:
			diff.Remove = append(diff.Remove, strings.Clone(member))
		}
	}
	diff.Clear = t.clear
	return diff
}
