package index

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

// A public key is a function of the snapshot, and nothing else is known of it. The writer builds the next
// snapshot before it commits. Each kind of key then says which keys that delta may have touched, and the difference
// between their members in the two snapshots goes into the commit. An audit compares Redis with the same function.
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
	// Finder lets a delta compare only the members that it touches. Without it, keys are compared whole.
	Finder func(s *Snapshot, name string) Find
	// Edge is for keys that keep only their first members. It yields those that so many touches may have moved past the end, either way.
	Edge func(s *Snapshot, name string, touches int) iter.Seq[string]
	// Touched tells what a delta may have changed.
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

// A Delta is the step from one snapshot to the next. It lasts, with all that it gives, until that one is current.
type Delta struct {
	Before, After *Snapshot
	// Records has each version of a record that came or went, was hidden or made visible, or was reflagged. Some come twice.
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

// MayHaveOver reports whether an account may have more than so many records, here or at the other end of a Delta.
// It reads none of them. Only the snapshots of a Delta know, and any other says yes.
func (s *Snapshot) MayHaveOver(did string, records int) bool {
	author := s.seed.hash(did)
	return s.gains == nil || s.index.usageOf(author).Rows+max(s.gains[author].Rows, 0) > records
}

func (delta *Delta) noteRecord(e Entry, cause string) {
	if delta != nil {
		delta.Records = append(delta.Records, Changed{e, cause})
	}
}

func (delta *Delta) noteAccount(did string) {
	if delta != nil {
		delta.Accounts = append(delta.Accounts, did)
	}
}

// A KeyDiff is how a delta alters one key, with the first account that touched it.
type KeyDiff struct {
	record.KeyChange
	Cause string
}

const (
	// smallKey is the bytes that a hosted Redis bills about as it does one command.
	smallKey = 20_000
	// smallStore is more rows than a free database holds. Past it, to read a whole key costs too much of a slow disk's time.
	smallStore = 300_000
)

// A touched key has the members to compare, and those of them that Redis has wrong whatever the last snapshot says.
type touched struct {
	diff           KeyDiff
	kind           *KeyKind
	members, wrong []string
	rows           int // that comparing it has read
}

// Diffs returns what the delta does to the public keys, and repairs some drifts with it. It adds what it reads to Costs.
func (delta *Delta) Diffs(repairs []record.Drift) (diffs []*KeyDiff) {
	const usualRows = 1000
	var keys, mixed []*touched
	for _, kind := range delta.After.KeyKinds() {
		keys = slices.AppendSeq(keys, maps.Values(delta.touches(kind, repairs)))
	}
	var t *touched
	meter := func(rows int) bool {
		t.rows += rows
		return true
	}
	before, after := delta.Before.Metered(meter), delta.After.Metered(meter)
	for _, t = range keys {
		t.compare(before, after)
		switch d := &t.diff; {
		case d.Remove == nil || t.kind.Inherited: // Redis may have members of it that the index does not know
		case d.Put != nil:
			mixed = append(mixed, t)
		case t.kind.IsEmpty(after, d.Name):
			d.Clear, d.Remove = true, nil
		}
	}
	// A key that both gains and loses members takes two commands. To write it anew takes one, but all
	// such keys also share two more: a delete, and a write ahead of that. So it pays from the third on.
	if len(mixed) > 2 && after.Meta(record.Rows) < smallStore {
		small := map[*KeyDiff][]record.Member{}
		for _, t = range mixed {
			if members, _ := t.kind.Collect(after, t.diff.Name, smallKey); members != nil {
				small[&t.diff] = members
			}
		}
		if len(small) > 2 {
			for d, members := range small {
				d.Clear, d.Put, d.Remove = true, members, nil
			}
		}
	}
	for _, t := range keys {
		d := &t.diff
		if excess := t.rows - usualRows - 2*len(t.members); excess > 0 && d.Cause != "" {
			delta.Costs[syntax.DID(strings.Clone(d.Cause))] += excess
		}
		if d.Clear || len(d.Put)+len(d.Remove) > 0 {
			diffs = append(diffs, d)
		}
	}
	return diffs
}

func (delta *Delta) touches(kind *KeyKind, repairs []record.Drift) map[string]*touched {
	keys := map[string]*touched{}
	key := func(name, cause string) *touched {
		if keys[name] == nil {
			keys[name] = &touched{kind: kind, diff: KeyDiff{Cause: cause}}
			keys[name].diff.PublicKey = kind.Key(name)
		}
		return keys[name]
	}
	kind.Touched(delta, func(name, member, cause string) {
		t := key(name, cause)
		t.members = append(t.members, member)
	})
	for _, drift := range repairs {
		if drift.Kind == kind.Word {
			t := key(drift.Name, "")
			t.members = append(append(t.members, drift.Missing...), drift.Extra...)
			t.wrong = append(append(t.wrong, drift.Missing...), drift.Extra...)
			t.diff.Clear = t.diff.Clear || drift.WrongType
		}
	}
	return keys
}

func (t *touched) compare(before, after *Snapshot) {
	d := &t.diff
	if t.kind.Edge != nil {
		t.members = slices.AppendSeq(t.members, t.kind.Edge(after, d.Name, len(t.members)))
	}
	slices.Sort(t.members)
	t.members = slices.Compact(t.members)
	old, next := t.read(before), t.read(after)
	left := make(map[string]*record.Member, len(old)) // what Redis has; nil where that is not known
	for i := range old {
		left[old[i].Name] = &old[i]
	}
	for _, member := range t.wrong {
		left[member] = nil
	}
	for _, member := range next {
		if stored := left[member.Name]; stored == nil || *stored != member {
			d.Put = append(d.Put, member)
		}
		delete(left, member.Name)
	}
	d.Remove = slices.Collect(maps.Keys(left))
	if d.Type == record.Hash && d.Put != nil { // it takes the same command, and no checksum would find one that eviction had cut
		d.Put = next
	}
}

// read returns those members of the key that are to be compared.
func (t *touched) read(s *Snapshot) (members []record.Member) {
	if t.kind.Finder == nil {
		return slices.Collect(t.kind.Holds(s, t.diff.Name))
	}
	find := t.kind.Finder(s, t.diff.Name)
	for _, member := range t.members {
		if value, found := find(member); found {
			members = append(members, record.Member{Name: member, Value: value})
		}
	}
	return members
}

// labelKeys has a set for each value, of what a named labeler's label with that value is in force on. A key
// cannot follow the clock, so it goes by record.LabelTime, which a commit moves past each expiry.
var labelKeys = &KeyKind{Word: "label", Type: record.Set, Names: labelValuesOf, Holds: labelled, Finder: findLabelled, Touched: touchLabels}

type changedLabel struct{ value, uri, cause string }

func (delta *Delta) noteLabel(l record.Label, cause string) {
	if delta != nil {
		delta.labels = append(delta.labels, changedLabel{l.Val, l.URI, cause})
	}
}

// noteLabelsOn follows a record that is dropped, and so no longer of another version than its labels name.
func (tx *txn) noteLabelsOn(e Entry) {
	if tx.delta == nil || tx.next.tables[labelTable].rows.Size() == 0 {
		return
	}
	for row := range tx.next.labelsOn(e.URI()) {
		tx.delta.noteLabel(row.label(), e.did())
	}
}

func touchLabels(delta *Delta, touch Touch) {
	for _, l := range delta.labels {
		touch(l.value, l.uri, l.cause)
	}
	for l := range delta.After.expiring(delta.Before.Meta(record.LabelTime), delta.After.Meta(record.LabelTime)) {
		touch(l.Val, l.URI, "")
	}
}

// expiring yields the labels that are in force at just one of two times.
func (s *Snapshot) expiring(one, other int64) iter.Seq[record.Label] {
	return func(yield func(record.Label) bool) {
		for at, e := range s.expiringFrom(min(one, other) + 1) {
			if at > max(one, other) || !yield(e.label()) {
				return
			}
		}
	}
}

// LabelsExpired reports whether the sets of labels would change if record.LabelTime were now.
func (s *Snapshot) LabelsExpired() bool {
	for l := range s.expiring(s.Meta(record.LabelTime), s.index.now().UnixMicro()) {
		if s.Meta(record.Named(l.Src)) != 0 {
			return true
		}
	}
	return false
}

// publishes is false for a value that the protocol does not allow, which only an import can bring.
func (s *Snapshot) publishes(l record.Label) bool {
	fits := l.Val != "" && len(l.Val) <= record.MaxLabelValue
	return fits && (l.Exp == 0 || l.Exp > s.Meta(record.LabelTime)) && !l.Neg && s.Meta(record.Named(l.Src)) != 0 && s.covers(l)
}

// publisher returns the first of the labels that put a subject in the set of a value, if any.
func (s *Snapshot) publisher(value, uri string) Entry {
	for e := range s.labelsOn(uri) {
		if l := e.label(); l.Val == value && s.publishes(l) {
			return e
		}
	}
	return Entry{}
}

func findLabelled(s *Snapshot, value string) Find {
	return func(uri string) (string, bool) { return "", s.publisher(value, uri).Exists() }
}

func labelled(s *Snapshot, value string) iter.Seq[record.Member] {
	return func(yield func(record.Member) bool) {
		t := &s.tables[labelTable]
		for e := range t.posted(t.key(labelValues, value), current) {
			if uri := e.label().URI; s.publisher(value, uri) == e && !yield(record.Member{Name: uri}) {
				return
			}
		}
	}
}

func labelValuesOf(s *Snapshot) iter.Seq[string] {
	return func(yield func(string) bool) {
		seen := map[string]bool{}
		for e := range s.tables[labelTable].Current {
			value := e.label().Val
			if !seen[value] && !yield(strings.Clone(value)) {
				return
			}
			seen[value] = true
		}
	}
}
