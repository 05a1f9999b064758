package index

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"strings"

	"github.com/bits-and-blooms/bitset"
	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

// A label in force is a flag on the record that it is on, or on each record of its
// account. The flag names its source, so the index is the same whichever labelers count.
func labelFlag(onAccount bool, src syntax.DID, value string) Flag {
	return Flag(labelPrefix(onAccount) + string(src) + " " + value)
}

func labelPrefix(onAccount bool) string {
	if onAccount {
		return "#account "
	}
	return "#label "
}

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

func (s *stager) addLabel(l record.Label) {
	id := l.Key().ID
	s.add(id, id, appendLabel(s.value, l), "")
	s.Post(s.seed.hash(l.URI).in(subjects))
	s.Post(s.seed.hash(l.Val).in(labelValues))
	if l.Exp != 0 && !l.Neg {
		s.Place(byExpiry, l.Exp)
	}
	if l.Val == record.Takedown && !l.Neg {
		s.Place(takedowns, cmp.Or(l.Exp, math.MaxInt64))
	}
}

func (x *Index) inForce(l record.Label) bool { return l.InForce(x.now().UnixMicro()) }

func (s *Snapshot) labelsOn(subject hash) iter.Seq[Entry] {
	return s.tables[labelTable].posted(subject.in(subjects), held)
}

func (d *draft) replaceLabel(old, next Entry) {
	l := cmp.Or(next, old).label()
	d.change.noteLabel(l, "")
	inForce := next.Exists() && d.index.inForce(l)
	if inForce && l.Exp != 0 {
		d.nextLapse = min(cmp.Or(d.nextLapse, l.Exp), l.Exp)
	}
	if inForce || old.Exists() {
		d.flagSubject(l, inForce)
	}
	if l.Val == record.Takedown {
		d.replaceTakedown(old, next, l)
	}
}

func (d *draft) flagSubject(l record.Label, on bool) {
	if !l.OnAccount() {
		e := d.Entry(l.URI)
		d.set(e, labelFlag(false, l.Src, l.Val), on && e.Exists() && l.Covers(e.CID()))
		return
	}
	flag := labelFlag(true, l.Src, l.Val)
	for e := range d.Authored(l.URI) {
		d.set(e, flag, on)
	}
}

// labelRecord gives a new entry the flags of the labels that came before it.
func (d *draft) labelRecord(e Entry, uri, author hash) {
	if len(d.tables[labelTable].parts) == 0 {
		return
	}
	for _, subject := range [...]hash{uri, author} {
		for row := range d.labelsOn(subject) {
			l := row.label()
			if !l.Covers("") {
				d.change.noteLabel(l, e.did())
			}
			if d.index.inForce(l) && l.Covers(e.CID()) {
				d.set(e, labelFlag(l.OnAccount(), l.Src, l.Val), true)
			}
			if l.Enforced && !l.OnAccount() {
				d.set(e, takenDown, true)
			}
		}
	}
}

// lapsed trades a snapshot for one without the flags of labels that have expired, since no event takes those.
func (x *Index) lapsed(s *Snapshot) *Snapshot {
	if s.nextLapse == 0 || s.nextLapse > x.now().UnixMicro() {
		return s
	}
	defer s.Release()
	d := newDraft(s)
	d.lapse(x.now().UnixMicro())
	// A reader does not wait for the writer. While that is at work, each keeps its draft to itself.
	free := x.writing.TryLock()
	if free {
		defer x.writing.Unlock()
	}
	if !free || x.current.Load() != s {
		d.seal()
		return d.Snapshot
	}
	x.publish(d.Snapshot, func() {})
	return x.acquire()
}

func (d *draft) lapse(now int64) {
	t := &d.tables[labelTable]
	from := t.momentOf(d.nextLapse, "")
	d.nextLapse = 0
	for at, e := range t.rising(held, from, byExpiry) {
		if at > now {
			d.nextLapse = at
			break
		}
		d.flagSubject(e.label(), false)
	}
}

// A labelling is the slots that have a label in force.
type labelling struct {
	src       syntax.DID
	value     string
	onAccount bool
	slots     *bitset.BitSet
}

// labellingsIn picks the labels out of a table's flags, by value.
func labellingsIn(flags map[Flag]*bitset.BitSet) (found []labelling) {
	for flag, slots := range flags {
		for _, onAccount := range [...]bool{false, true} {
			if label, isLabel := strings.CutPrefix(string(flag), labelPrefix(onAccount)); isLabel {
				src, value, _ := strings.Cut(label, " ")
				found = append(found, labelling{syntax.DID(src), value, onAccount, slots})
			}
		}
	}
	slices.SortFunc(found, func(a, b labelling) int { return strings.Compare(a.value, b.value) })
	return found
}

// AppendLabelValues appends in order the distinct values of the Labels in force on a record, and reads none of those.
func (e Entry) AppendLabelValues(values []string) []string {
	for _, l := range e.table.labellings() {
		has := l.slots.Test(uint(e.slot)) && (!l.onAccount || e.table.rules.AccountLabels)
		if has && slices.Contains(e.Snapshot().index.labelers, l.src) {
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
		for row := range s.labelsOn(s.seed.hash(subject)) {
			if l := row.label(); (ended || s.index.inForce(l) && s.covers(l)) && slices.Contains(s.index.labelers, l.Src) {
				labels = append(labels, row.copied().label())
			}
		}
	}
	slices.SortStableFunc(labels, func(a, b record.Label) int { return cmp.Or(cmp.Compare(a.Val, b.Val), cmp.Compare(a.Src, b.Src)) })
	return labels
}

// covers reports whether a label applies to the version that is held of its record, if any is.
func (s *Snapshot) covers(l record.Label) bool {
	if l.Covers("") {
		return true
	}
	e := s.Entry(l.URI)
	return !e.Exists() || l.Covers(e.CID())
}

// StoredLabel returns the statement held under the same key as label, in force or not.
func (s *Snapshot) StoredLabel(label record.Label) (record.Label, bool) {
	if e := s.row(label.Key()); e.Exists() {
		return e.copied().label(), true
	}
	return record.Label{}, false
}
