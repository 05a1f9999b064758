package view

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"math"
	"slices"

	"endorsed/internal/index"
	"endorsed/internal/record"
	"endorsed/store"
)

const sampleBytes = 4 << 20

// An Audit says how to compare the public keys with the index.
type Audit struct {
	// Sample, unless it is zero, is how many keys to read of those that exist and would each cost a command.
	// It also ends the comparison of each kind that is not inherited at sampleBytes, which bounds what is read from the disk.
	Sample int
	// Dirty says that keys may have gone wrong a moment ago, which the checksums of a replica would not show.
	Dirty bool
	// Found is told of each drift. A large one comes in parts, one after the other.
	Found func(*index.KeyKind, record.Drift) error
}

// KeepsOtherKeys reports whether the store's writers keep other public keys than this index would.
func (v *View) KeepsOtherKeys() bool {
	return v.store.Billed() && index.Read(v.Index, (*index.Snapshot).KeepsOtherKeys)
}

// AuditKeys holds only a part of the keys at a time, and commits go on meanwhile. It reports whether Redis has
// inherited keys of an app that is off. A file has no public keys, so it never differs.
func (v *View) AuditKeys(ctx context.Context, audit Audit) (abandoned bool, err error) {
	s := v.Acquire()
	defer s.Release()
	kinds := s.KeyKinds()
	if len(kinds) == 0 || !v.store.Billed() {
		return false, nil
	}
	strays, abandoned, err := v.findStrays(ctx, s, kinds)
	if err != nil {
		return false, err
	}
	a := auditor{View: v, Audit: audit}
	reads := cmp.Or(audit.Sample, math.MaxInt)
	for _, kind := range kinds {
		reads, err = a.compare(ctx, kind, filled(s, kind), reads)
		if err == nil {
			_, err = a.compare(ctx, kind, maps.Keys(strays[kind.Word]), math.MaxInt)
		}
		if err != nil {
			return false, err
		}
	}
	return abandoned, nil
}

// filled yields the names of the keys that have members.
func filled(s *index.Snapshot, kind *index.KeyKind) iter.Seq[string] {
	return func(yield func(string) bool) {
		for name := range kind.Names(s) {
			if !kind.IsEmpty(s, name) && !yield(name) {
				return
			}
		}
	}
}

// findStrays returns, by kind, the names of the other keys that exist. It goes by the same snapshot, so that no key is neither.
func (v *View) findStrays(
	ctx context.Context, s *index.Snapshot, kinds []*index.KeyKind,
) (strays map[string]map[string]bool, abandoned bool, err error) {
	strays, byWord := map[string]map[string]bool{}, map[string]*index.KeyKind{}
	for _, kind := range kinds {
		strays[kind.Word], byWord[kind.Word] = map[string]bool{}, kind
	}
	for _, kind := range v.Catalog.Left {
		if kind.Inherited {
			byWord[kind.Word] = nil
		}
	}
	err = v.store.ScanKeys(ctx, slices.Collect(maps.Keys(byWord)), func(word, name string) {
		if byWord[word] == nil {
			abandoned = true
		} else if byWord[word].IsEmpty(s, name) {
			strays[word][name] = true
		}
	})
	return strays, abandoned, err
}

type auditor struct {
	*View
	Audit
	// bytes counts the members compared of the kind at hand.
	bytes   int
	bounded bool
}

// compare returns what is left of the reads of a store.Screening.
func (a *auditor) compare(ctx context.Context, kind *index.KeyKind, names iter.Seq[string], reads int) (int, error) {
	next, stop := iter.Pull(names)
	defer stop()
	a.bytes, a.bounded = 0, a.Sample > 0 && !kind.Inherited
	for {
		screened := store.Screening{Reads: reads, NoChecksums: a.Dirty}
		s, more, err := a.screen(ctx, kind, next, &screened)
		if err == nil {
			err = a.confirm(ctx, kind, s, screened.Drifts...)
		}
		s.Release()
		for _, key := range screened.Left {
			if err == nil {
				err = a.compareAlone(ctx, kind, key)
			}
		}
		reads = screened.Reads
		if err != nil || !more || a.bounded && a.bytes > sampleBytes {
			return reads, err
		}
	}
}

// screen takes as many names as one screening does. This process commits nothing meanwhile, or a busy
// one would pay to look for drift in every key that it changes. The caller must release the snapshot.
func (a *auditor) screen(
	ctx context.Context, kind *index.KeyKind, next func() (string, bool), found *store.Screening,
) (s *index.Snapshot, more bool, err error) {
	a.advancing.Lock()
	defer a.advancing.Unlock()
	s = a.Acquire()
	var want []store.Expected
	for bytes := 0; len(want) < store.ScreenKeys && bytes < store.ScreenBytes; {
		var name string
		name, more = next()
		if !more {
			break
		}
		members, size := kind.Collect(s, name, store.ScreenBytes)
		a.bytes, bytes = a.bytes+size, bytes+size
		if size <= store.ScreenBytes {
			want = append(want, store.Expected{PublicKey: kind.Key(name), Members: members})
		} else if !a.bounded {
			found.Left = append(found.Left, kind.Key(name))
		}
	}
	if want == nil {
		return s, more, nil
	}
	return s, more, a.store.Screen(ctx, found, want)
}

func (a *auditor) compareAlone(ctx context.Context, kind *index.KeyKind, key record.PublicKey) error {
	s := a.Acquire()
	defer s.Release()
	return a.store.Compare(ctx, key, kind.Holds(s, key.Name), func(drift record.Drift) error { return a.confirm(ctx, kind, s, drift) })
}

// confirm tells of drifts from a snapshot, less the members that commits have changed since. Those only seem to differ.
func (a *auditor) confirm(ctx context.Context, kind *index.KeyKind, then *index.Snapshot, drifts ...record.Drift) error {
	if len(drifts) == 0 {
		return nil
	}
	if err := a.CatchUp(ctx); err != nil {
		return err
	}
	now := a.Acquire()
	defer now.Release()
	for _, drift := range drifts {
		before, after := kind.Lookup(then, drift.Name), kind.Lookup(now, drift.Name)
		changed := func(member string) bool {
			old, was := before(member)
			value, is := after(member)
			return was != is || old != value
		}
		drift.Missing, drift.Extra = slices.DeleteFunc(drift.Missing, changed), slices.DeleteFunc(drift.Extra, changed)
		switch {
		case now.Err() != nil:
			return ErrDamaged
		case len(drift.Missing)+len(drift.Extra) > 0 || drift.WrongType:
			if err := a.Found(kind, drift); err != nil {
				return err
			}
		}
	}
	return nil
}
