package index

import (
	"cmp"
	"slices"

	"github.com/bits-and-blooms/bitset"
	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

// labelSets has a table's entries under each label value.
type labelSets map[string]*bitset.BitSet

func (sets labelSets) assign(e *Entry, labels []record.Label) {
	for _, bits := range sets {
		bits.Clear(uint(e.slot))
	}
	for _, label := range labels {
		if sets[label.Val] == nil {
			sets[label.Val] = bitset.New(0)
		}
		sets[label.Val].Set(uint(e.slot))
	}
}

func (sets labelSets) any(values []string) *bitset.BitSet {
	union := bitset.New(0)
	for _, value := range values {
		if bits := sets[value]; bits != nil {
			union.InPlaceUnion(bits)
		}
	}
	return union
}

func bySourceAndValue(a, b record.Label) int {
	return cmp.Or(cmp.Compare(a.Val, b.Val), cmp.Compare(a.Src, b.Src))
}

func (x *Index) putLabel(label record.Label) {
	if x.Catalog.IsDormant(label.Key()) {
		return
	}
	labels := x.labels[label.URI]
	if i, found := slices.BinarySearchFunc(labels, label, bySourceAndValue); found {
		labels[i] = label
	} else {
		x.labels[label.URI] = slices.Insert(labels, i, label)
	}
	x.watchExpiry(label, x.now().UnixMicro())
	x.relabelSubject(label.URI)
}

func (x *Index) dropLabel(key record.Key) {
	uri := key.Labelled()
	x.labels[uri] = slices.DeleteFunc(x.labels[uri], func(label record.Label) bool { return label.Key() == key })
	if len(x.labels[uri]) == 0 {
		delete(x.labels, uri)
	}
	x.relabelSubject(uri)
}

func (x *Index) relabelSubject(uri string) {
	if e := x.entry(uri); e != nil {
		x.relabel(e)
	} else if x.actors[syntax.DID(uri)] != nil {
		for e := range x.authored(syntax.DID(uri)) {
			x.relabel(e)
		}
	}
}

func (x *Index) relabel(e *Entry) {
	if len(x.labelers) > 0 {
		e.table.labelled.assign(e, x.labelsOf(e))
		e.table.authorLabelled.assign(e, x.active(nil, e.DID()))
	}
}

func (x *Index) labelsOf(e *Entry) []record.Label {
	labels := x.active(nil, e.URI())
	if e.table.rules.AccountLabels {
		labels = x.active(labels, e.DID())
	}
	return labels
}

// active appends the labels in force on a URI or DID.
func (x *Index) active(labels []record.Label, uri string) []record.Label {
	for _, label := range x.labels[uri] {
		if !label.Neg && slices.Contains(x.labelers, label.Src) && (label.Exp == 0 || label.Exp > x.now().UnixMicro()) {
			labels = append(labels, label)
		}
	}
	return labels
}

func (x *Index) watchExpiry(label record.Label, now int64) {
	if next := x.nextLapse.Load(); label.Exp > now && (next == 0 || label.Exp < next) {
		x.nextLapse.Store(label.Exp)
	}
}

// lapse takes labels that have expired out of the sets, since no event will. It locks.
func (x *Index) lapse() {
	if next := x.nextLapse.Load(); next == 0 || next > x.now().UnixMicro() {
		return
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	since, now := x.nextLapse.Load(), x.now().UnixMicro()
	var next int64
	for uri, labels := range x.labels {
		for _, label := range labels {
			switch {
			case label.Exp > now:
				next = min(cmp.Or(next, label.Exp), label.Exp)
			case label.Exp != 0 && label.Exp >= since:
				x.relabelSubject(uri)
			}
		}
	}
	x.nextLapse.Store(next)
}

// Labels returns the labels in force on a record, by value and then source.
func (x *Index) Labels(e *Entry) []record.Label {
	x.mu.RLock()
	defer x.mu.RUnlock()
	labels := x.labelsOf(e)
	slices.SortStableFunc(labels, bySourceAndValue)
	return labels
}

// StoredLabel returns the statement held under the same key as label, in force or not.
func (x *Index) StoredLabel(label record.Label) (record.Label, bool) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	labels := x.labels[label.URI]
	if i, found := slices.BinarySearchFunc(labels, label, bySourceAndValue); found {
		return labels[i], true
	}
	return record.Label{}, false
}
