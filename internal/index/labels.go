package index

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"strings"

	"github.com/bits-and-blooms/bitset"
	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index/table"
	"endorsed/internal/record"
)

// A label in force is a flag on the record that it is on, or on each record of its account, so a filter on labels
// reads no row. The flag names its source, so the index is the same whichever labelers count.
func labelFlag(onAccount bool, src syntax.DID, value string) Flag {
	return Flag(labelPrefixes[onAccount] + string(src) + " " + value)
}

var labelPrefixes = map[bool]string{false: "#label ", true: "#account "}

// appendLabel leaves out what the row's ID has.
func appendLabel(data []byte, l record.Label) []byte {
	data = appendNumber(appendNumber(appendBits(data, l.Neg, l.Enforced), l.At), l.Exp)
	return appendText(appendText(data, l.CID), l.CTS)
}

// label returns views of the row that e is.
func (e Entry) label() record.Label {
	value := unread(e.doc.Value())
	src, rest, _ := strings.Cut(e.doc.Name(), " ")
	uri, val, _ := strings.Cut(rest, " ")
	l := record.Label{Src: syntax.DID(src), URI: uri, Val: val, Neg: value.bit(0), Enforced: value.bit(1)}
	value.take(1)
	l.At = value.number()
	l.Exp = value.number()
	l.CID = value.text()
	l.CTS = value.text()
	return l
}

var byExpiry = numbered(0)

func (b *builder) addLabel(l record.Label) {
	id := l.Key().ID
	b.add(id, id, appendLabel(b.value, l), "")
	b.post(subjects, l.URI)
	b.post(labelValues, l.Val)
	if l.Exp != 0 && !l.Neg {
		b.docs.PostSorted(byExpiry, l.Exp)
	}
	if l.Val == record.Takedown && !l.Neg {
		b.docs.PostSorted(takedowns, cmp.Or(l.Exp, math.MaxInt64))
	}
}

func (x *Index) inForce(l record.Label) bool { return l.InForce(x.now().UnixMicro()) }

func (s *Snapshot) labelsOn(subject string) iter.Seq[Entry] {
	t := &s.tables[labelTable]
	return t.posted(t.key(subjects, subject), current)
}

// expiringFrom yields the labels that expire, with their times, from a time on.
func (s *Snapshot) expiringFrom(at int64) iter.Seq2[int64, Entry] {
	t := &s.tables[labelTable]
	return t.sorted(t.rows.Flag(current), table.OldestFirst, &table.Position{At: at}, byExpiry)
}

func (tx *txn) replaceLabel(old, next Entry) {
	l := cmp.Or(next, old).label()
	tx.delta.noteLabel(l, "")
	inForce := next.Exists() && tx.next.index.inForce(l)
	if inForce && l.Exp != 0 {
		tx.next.nextExpiry = min(cmp.Or(tx.next.nextExpiry, l.Exp), l.Exp)
	}
	if inForce || old.Exists() {
		tx.flagSubject(l, inForce)
	}
	if l.Val == record.Takedown {
		tx.replaceTakedown(old, next, l)
	}
}

func (tx *txn) flagSubject(l record.Label, on bool) {
	if !l.OnAccount() {
		e := tx.next.Entry(l.URI)
		tx.set(e, labelFlag(false, l.Src, l.Val), on && e.Exists() && l.Covers(e.CID()))
		return
	}
	flag := labelFlag(true, l.Src, l.Val)
	for e := range tx.next.Authored(l.URI) {
		tx.set(e, flag, on)
	}
}

// labelRecord gives a new entry the flags of the labels that came before it.
func (tx *txn) labelRecord(e Entry) {
	if tx.next.tables[labelTable].rows.Size() == 0 {
		return
	}
	for _, subject := range [...]string{e.URI(), e.did()} {
		for row := range tx.next.labelsOn(subject) {
			l := row.label()
			if !l.Covers("") {
				tx.delta.noteLabel(l, e.did())
			}
			if tx.next.index.inForce(l) && l.Covers(e.CID()) {
				tx.set(e, labelFlag(l.OnAccount(), l.Src, l.Val), true)
			}
			if l.Enforced && !l.OnAccount() {
				tx.set(e, takenDown, true)
			}
		}
	}
}

// withoutExpiredLabels trades a snapshot for one without the flags of the labels that have expired. No event takes
// those flags, so the first reader to come after an expiry does, and publishes the result for the others.
func (x *Index) withoutExpiredLabels(s *Snapshot) *Snapshot {
	if s.nextExpiry == 0 || s.nextExpiry > x.now().UnixMicro() {
		return s
	}
	defer s.Release()
	tx, now := begin(s), x.now().UnixMicro()
	tx.next.nextExpiry = 0
	for at, e := range s.expiringFrom(s.nextExpiry) {
		if at > now {
			tx.next.nextExpiry = at
			break
		}
		tx.flagSubject(e.label(), false)
	}
	// A reader does not wait for the writer. While that is at work, each keeps its result to itself.
	if x.writing.TryLock() {
		defer x.writing.Unlock()
		if x.current.Load() == s {
			x.publish(tx.next, nil)
			return x.acquire()
		}
	}
	tx.next.seal()
	return tx.next
}

// A labelling is the records of a table that have one label in force.
type labelling struct {
	src       syntax.DID
	value     string
	onAccount bool
	set       *bitset.BitSet
}

// findLabellings picks the labels of the labelers that count out of each table's flags, by value.
func (s *Snapshot) findLabellings() [][]labelling {
	found := make([][]labelling, len(s.tables))
	for id := range s.tables {
		for flag, set := range s.tables[id].rows.Flags() {
			for onAccount, prefix := range labelPrefixes {
				label, isLabel := strings.CutPrefix(string(flag), prefix)
				if src, value, _ := strings.Cut(label, " "); isLabel && slices.Contains(s.index.labelers, syntax.DID(src)) {
					found[id] = append(found[id], labelling{syntax.DID(src), value, onAccount, set})
				}
			}
		}
		slices.SortFunc(found[id], func(a, b labelling) int { return strings.Compare(a.value, b.value) })
	}
	return found
}

func (t *Table) labellings() []labelling { return t.snapshot.labellings()[t.layout.id] }

// AppendLabelValues appends in order the distinct values of the Labels in force on a record, and reads none of those.
func (e Entry) AppendLabelValues(values []string) []string {
	for _, l := range e.table.labellings() {
		if l.set.Test(uint(e.ord)) && (!l.onAccount || e.table.rules.AccountLabels) {
			values = append(values, l.value)
		}
	}
	return slices.Compact(values)
}

// Labels returns the labels on a record: those in force, or with ended also the negated, the expired and those on another version.
func (s *Snapshot) Labels(e Entry, ended bool) []record.Label {
	if len(s.index.labelers) == 0 {
		return nil
	}
	if e.table.rules.AccountLabels {
		return s.LabelsOn([]string{e.URI(), e.did()}, ended)
	}
	return s.LabelsOn([]string{e.URI()}, ended)
}

// LabelsOn is Labels for some URIs and DIDs. They come by value and then source.
func (s *Snapshot) LabelsOn(subjects []string, ended bool) (labels []record.Label) {
	for _, subject := range subjects {
		for row := range s.labelsOn(subject) {
			if l := row.label(); (ended || s.index.inForce(l) && s.covers(l)) && slices.Contains(s.index.labelers, l.Src) {
				labels = append(labels, row.copied().label())
			}
		}
	}
	slices.SortStableFunc(labels, func(a, b record.Label) int { return cmp.Or(cmp.Compare(a.Val, b.Val), cmp.Compare(a.Src, b.Src)) })
	return labels
}

// covers reports whether a label applies to the current version of its record, if there is one.
func (s *Snapshot) covers(l record.Label) bool {
	if l.Covers("") {
		return true
	}
	e := s.Entry(l.URI)
	return !e.Exists() || l.Covers(e.CID())
}

// StoredLabel returns the statement stored under the same key as label, in force or not.
func (s *Snapshot) StoredLabel(label record.Label) (record.Label, bool) {
	if e := s.row(label.Key()); e.Exists() {
		return e.copied().label(), true
	}
	return record.Label{}, false
}

// A record is hidden while its account is inactive or blocked, or while a labeler has taken down
// either of them. It is kept, and is visible again if that ends.
//
// Whether a takedown counts depends on the clock and on the labelers that the daemon names. The
// index asks neither. Public keys and readers' copies must change with it, and only a commit can
// change those. So the planner writes its verdict into the label's row, as record.Label.Enforced,
// and every process goes by that. StaleTakedowns finds the verdicts that need a new commit.

// Few rows have these flags, so asking for one seldom reads a row.
const (
	hidden    Flag = "#hidden"    // of an account, for any reason
	takenDown Flag = "#takenDown" // of a record, by a label on the record itself
	enforced  Flag = "#enforced"  // of a label
)

// takedowns has the takedown labels that are no negation, by when they expire.
var takedowns = numbered(1)

// Takedowns counts the labels that hide a URI or a DID.
func (s *Snapshot) Takedowns(subject string) (count int) {
	t := &s.tables[labelTable]
	if !t.rows.Uses(enforced) {
		return 0
	}
	for range t.posted(t.key(subjects, subject), enforced) {
		count++
	}
	return count
}

// Hidden reports whether a DID is known to be inactive, blocked or taken down.
func (s *Snapshot) Hidden(did string) bool {
	if t := &s.tables[actorTable]; t.rows.Uses(hidden) {
		for e := range t.posted(t.key(names, did), hidden) {
			if e.isAt(did) {
				return true
			}
		}
	}
	return s.Takedowns(did) > 0 // it may have no row
}

// Hides reports whether a record is hidden, or would be if it were stored.
func (s *Snapshot) Hides(ref record.Ref) bool {
	return s.Hidden(string(ref.DID())) || s.Takedowns(ref.URI) > 0
}

func (e Entry) hidden() bool { return e.Has(takenDown) || e.Snapshot().Hidden(e.did()) }

// Erased reports whether an account's deletion has removed all that it wrote up to an event. One that is forgotten counts too.
func (s *Snapshot) Erased(event record.Event) bool {
	author := s.actor(string(event.DID()))
	return !author.Exists() || event.Rev <= author.actor().Erased
}

// StaleTakedowns yields the takedown labels whose Enforced is wrong by now. With all false it looks only
// at those that are enforced and have expired, which costs nothing while there are none.
func (s *Snapshot) StaleTakedowns(all bool) iter.Seq[record.Label] {
	return func(yield func(record.Label) bool) {
		now, among := s.index.now().UnixMicro(), enforced
		if all {
			among = current
		}
		t := &s.tables[labelTable]
		for expiry, e := range t.sorted(t.rows.Flag(among), table.OldestFirst, nil, takedowns) {
			if !all && expiry > now {
				return
			}
			if l := e.label(); l.Enforced != l.Hides(now, s.Meta) && !yield(e.copied().label()) {
				return
			}
		}
	}
}

func (tx *txn) replaceTakedown(old, next Entry, l record.Label) {
	tx.set(old, enforced, false)
	tx.set(next, enforced, l.Enforced)
	if l.OnAccount() {
		tx.delta.noteAccount(l.URI)
		if actor := tx.next.actor(l.URI); actor.Exists() {
			tx.setActorVisible(actor, l.URI, actor.Visible())
		} else {
			tx.noteWatchers(l.URI)
		}
		return
	}
	e, down := tx.next.Entry(l.URI), tx.next.Takedowns(l.URI) > 0
	if !e.Exists() || e.Has(takenDown) == down {
		return
	}
	tx.set(e, takenDown, down)
	tx.setRecordVisible(e, !tx.next.Hidden(e.did()))
	tx.noteChanged(e)
}

// setActorVisible shows or hides an account with all that it has. The zero Entry stands for one without a row.
func (tx *txn) setActorVisible(actor Entry, did string, wasVisible bool) {
	status := actor.status()
	isVisible := status.Visible() && tx.next.Takedowns(did) == 0
	tx.set(actor, visible, isVisible)
	tx.set(actor, hidden, !isVisible)
	if isVisible == wasVisible {
		return
	}
	tx.noteWatchers(did)
	for e := range tx.next.Authored(did) {
		tx.setRecordVisible(e, isVisible)
		tx.noteChanged(e)
	}
}

func (tx *txn) noteWatchers(did string) {
	for t := range tx.next.collections {
		if t.rules.Watches == "" {
			continue
		}
		for e := range t.Linking(t.rules.Watches, did) {
			tx.delta.noteRecord(e, did) // first, so that it is not its author's doing
			tx.noteChanged(e)
		}
	}
}

func (tx *txn) setRecordVisible(e Entry, authorVisible bool) {
	tx.set(e, visible, authorVisible && e.conforms() && !e.Has(takenDown))
	tx.count(e, authorVisible && !e.Has(takenDown))
}
