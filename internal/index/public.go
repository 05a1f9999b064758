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
	// Finder lets a change compare only the members that it touches. Without it, keys are compared whole.
	Finder func(s *Snapshot, name string) Find
	// Edge is for keys that keep only their first members. It yields those that so many touches may have moved past the end, either way.
	Edge func(s *Snapshot, name string, touches int) iter.Seq[string]
	// Touched tells what a change may have changed.
	Touched func(*Delta, Touch)
	// Checked says that a record counts only if it fits its lexicon, so that a folder which replaces that changes the keys.
	Checked bool
	// Inherited says that programs used these keys before the daemon kept any other. One may have filled them,
	// and one may take "complete" to be about them alone.
	Inherited bool
}

// A Find gives the value of any member of one key.
type Find func(member string) (value string, found bool)

// A Touch takes a key, one of its members if its kind has a Finder, and the account whose doing that is, if any.
type Touch func(name, member, cause string)

// Key returns the key with a name.
func (k *KeyKind) Key(name string) record.PublicKey {
	return record.PublicKey{Kind: k.Word, Name: strings.Clone(name), Type: k.Type}
}

// IsEmpty reports whether a key has no member.
func (k *KeyKind) IsEmpty(s *Snapshot, name string) bool {
	for range k.Holds(s, name) {
		return false
	}
	return true
}

// Collect returns the members of a key and their bytes. It gives up at a limit, and then returns no members.
func (k *KeyKind) Collect(s *Snapshot, name string, limit int) (members []record.Member, bytes int) {
	for member := range k.Holds(s, name) {
		members, bytes = append(members, member), bytes+len(member.Name)+len(member.Value)
		if bytes > limit {
			return nil, bytes
		}
	}
	return members, bytes
}

// Lookup returns the Find of a key.
func (k *KeyKind) Lookup(s *Snapshot, name string) Find {
	if k.Finder != nil {
		return k.Finder(s, name)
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
