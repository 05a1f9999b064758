package node

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"maps"
	"math"
	"slices"

	"endorsed/internal/index"
	"endorsed/internal/record"
	"endorsed/store"
)

// Each commit keeps the public keys right, so they drift only if another program writes to them, Redis evicts
// one, or a commit stops halfway and leaves the dirty flag. An audit compares them with the index. It holds only a
// part of the keys at a time, and commits go on meanwhile. What it finds is repaired through the writer.

// Where each key costs a command, a sampled audit reads sampleKeys of them. It also leaves a
// kind of key after sampleBytes of members, which bounds what a start reads from the disk.
const sampleKeys, sampleBytes = 160, 4 << 20

var (
	errDrift     = errors.New("a public key differs from the index")
	errOtherKeys = errors.New("the store's daemon keeps other public keys than this process would; run the same release, with the same --lexicons")
)

// keepsOtherKeys reports whether the store's writers keep other public keys than this index would.
func (n *Node) keepsOtherKeys() bool {
	return n.Store.Billed() && index.Read(n.Index, (*index.Snapshot).KeepsOtherKeys)
}

// inherits reports whether public keys may have members that are right, though the index does not
// know of them: another program put them there, or Redis has lost their rows.
func (n *Node) inherits() bool {
	isInherited := func(kind *index.KeyKind) bool { return kind.Inherited }
	return n.Store.Billed() && n.Meta(record.Owned) == 0 && slices.ContainsFunc(n.Index.Catalog.Kept, isInherited)
}

// keysNeedRepair is the cheap check with which a daemon starts.
func (n *Node) keysNeedRepair(ctx context.Context) (bool, error) {
	dirty, err := n.Store.DirtyFlag(ctx)
	if err != nil || dirty != "" || n.inherits() {
		return true, err
	}
	sample := audit{node: n, sampled: true, found: func(*index.KeyKind, record.Drift) error { return errDrift }}
	abandoned, err := sample.run(ctx)
	if errors.Is(err, errDrift) {
		return true, nil
	}
	return abandoned || n.Meta(record.Abandoned) != 0, err
}

// CompareKeys tells found of each public key that differs from the index.
func (n *Node) CompareKeys(ctx context.Context, found func(record.Drift)) error {
	if n.keepsOtherKeys() && n.Meta(record.CatalogID) == n.Index.Catalog.ID { // after a change of apps, its own kinds can still be compared
		return errOtherKeys
	}
	found = oncePerKey(found)
	whole := audit{node: n, found: func(_ *index.KeyKind, drift record.Drift) error {
		found(drift)
		return nil
	}}
	_, err := whole.run(ctx)
	return err
}

// RepairKeys is CompareKeys, and also repairs them, a batch at a time. If the repos have been read since the
// last gap, this is the last step of the gap's repair. Before that, it removes nothing that the store inherits.
func (n *Node) RepairKeys(ctx context.Context, repaired func(record.Drift)) error {
	coverage, inherits := n.coverage(), n.inherits()
	dirty, err := n.Store.DirtyFlag(ctx)
	if err == nil && dirty != "" {
		err = n.CatchUp(ctx) // with the commit that set it
	}
	if err == nil {
		_, err = n.expireLabels(ctx)
	}
	if err != nil {
		return err
	}
	repaired, submitted, spared := oncePerKey(repaired), false, false
	whole := audit{node: n, dirty: dirty != "", found: func(kind *index.KeyKind, drift record.Drift) error {
		if kind.Inherited && inherits && !coverage.Read() && len(drift.Extra) > 0 {
			drift.Extra, spared = nil, true
		}
		if !differs(drift) {
			return nil
		}
		repaired(drift)
		submitted = true
		return n.Submit(ctx, record.Repair{Drift: drift})
	}}
	abandoned, err := whole.run(ctx)
	if err != nil {
		return err
	}
	changes := n.noteAbandoned(abandoned)
	if dirty != "" || n.Store.Dirty() { // another process may have cleaned it, which only a commit tells this one
		changes = append(changes, record.Clean{DirtyFlag: dirty})
	}
	if coverage.Read() && !coverage.Audited {
		slog.Info("the gap is repaired", "repos", coverage.Total, "unread", coverage.Unread, "unavailable", coverage.Unavailable)
		changes = append(changes, record.Raise(record.Audited, coverage.Gap+1))
	}
	if inherits && !spared {
		changes = append(changes, record.Raise(record.Owned, 1))
	}
	if changes == nil && !submitted {
		return nil
	}
	return n.Commit(ctx, changes...)
}

func (n *Node) noteAbandoned(abandoned bool) []record.Change {
	var value int64
	if abandoned {
		slog.Warn("the key complete stays absent, since Redis has public keys of an app that is off; turn that on, or delete them and restart")
		value = 1
	}
	if value == n.Meta(record.Abandoned) {
		return nil
	}
	return []record.Change{record.Reset(record.Abandoned, value)}
}

// oncePerKey passes on only the first part of each key's drift.
func oncePerKey(found func(record.Drift)) func(record.Drift) {
	var last record.PublicKey
	return func(drift record.Drift) {
		if drift.PublicKey != last {
			found(drift)
		}
		last = drift.PublicKey
	}
}

func differs(drift record.Drift) bool {
	return len(drift.Missing)+len(drift.Extra) > 0 || drift.WrongType
}

// An audit is one comparison of the public keys with the index.
type audit struct {
	node    *Node
	sampled bool
	// dirty says that keys may have gone wrong a moment ago, which the checksums of a replica would not show.
	dirty bool
	// found is told of each drift. A large one comes in parts, one after the other.
	found func(*index.KeyKind, record.Drift) error
}

// run also reports whether Redis has inherited keys of an app that is off. A file has no public keys, so it never differs.
func (a audit) run(ctx context.Context) (abandoned bool, err error) {
	s := a.node.Index.Acquire()
	defer s.Release()
	if len(s.KeyKinds()) == 0 || !a.node.Store.Billed() {
		return false, nil
	}
	strays, abandoned, err := a.findStrays(ctx, s)
	if err != nil {
		return false, err
	}
	// Strays are never sampled, since each is a drift unless a commit has just changed it.
	ofFilled := &store.Screening{Reads: math.MaxInt, NoChecksums: a.dirty}
	ofStrays := new(*ofFilled)
	if a.sampled {
		ofFilled.Reads = sampleKeys
	}
	for _, kind := range s.KeyKinds() {
		if err := a.compare(ctx, kind, filled(s, kind), ofFilled); err != nil {
			return false, err
		}
		if err := a.compare(ctx, kind, maps.Keys(strays[kind.Word]), ofStrays); err != nil {
			return false, err
		}
	}
	return abandoned, nil
}

// filled yields the names of the keys that should have members.
func filled(s *index.Snapshot, kind *index.KeyKind) iter.Seq[string] {
	return func(yield func(string) bool) {
		for name := range kind.Names(s) {
			if !kind.IsEmpty(s, name) && !yield(name) {
				return
			}
		}
	}
}

// findStrays returns, by kind, the keys that exist and should not. It goes by the same snapshot as filled, so that no key is neither.
func (a audit) findStrays(ctx context.Context, s *index.Snapshot) (strays map[string]map[string]bool, abandoned bool, err error) {
	strays, kinds := map[string]map[string]bool{}, map[string]*index.KeyKind{}
	for _, kind := range s.KeyKinds() {
		strays[kind.Word], kinds[kind.Word] = map[string]bool{}, kind
	}
	for _, kind := range s.Catalog().Left {
		if kind.Inherited {
			kinds[kind.Word] = nil
		}
	}
	err = a.node.Store.ScanKeys(ctx, slices.Collect(maps.Keys(kinds)), func(word, name string) {
		if kinds[word] == nil {
			abandoned = true
		} else if kinds[word].IsEmpty(s, name) {
			strays[word][name] = true
		}
	})
	return strays, abandoned, err
}

// compare screens some keys a batch at a time, and reads one by one those that the screening leaves.
func (a audit) compare(ctx context.Context, kind *index.KeyKind, names iter.Seq[string], screening *store.Screening) error {
	next, stop := iter.Pull(names)
	defer stop()
	for total := 0; total <= sampleBytes || !a.samples(kind); {
		screening.Drifts, screening.Left = nil, nil
		s, bytes, more, err := a.screen(ctx, kind, next, screening)
		if err == nil {
			err = a.confirm(ctx, kind, s, screening.Drifts...)
		}
		s.Release()
		for _, key := range screening.Left {
			if err == nil {
				err = a.compareAlone(ctx, kind, key)
			}
		}
		if err != nil || !more {
			return err
		}
		total += bytes
	}
	return nil
}

// samples reports whether the audit may pass over large keys of a kind, and stop early.
func (a audit) samples(kind *index.KeyKind) bool { return a.sampled && !kind.Inherited }

// screen takes one batch of names. This process commits nothing meanwhile, or a busy one would
// spend commands to look for drift in every key that it changes. The caller must release the snapshot.
func (a audit) screen(
	ctx context.Context, kind *index.KeyKind, next func() (string, bool), screening *store.Screening,
) (s *index.Snapshot, bytes int, more bool, err error) {
	a.node.advancing.Lock()
	defer a.node.advancing.Unlock()
	s = a.node.Index.Acquire()
	var want []store.Expected
	for len(want) < store.ScreenKeys && bytes < store.ScreenBytes {
		var name string
		if name, more = next(); !more {
			break
		}
		members, size := kind.Collect(s, name, store.ScreenBytes)
		bytes += size
		if size <= store.ScreenBytes {
			want = append(want, store.Expected{PublicKey: kind.Key(name), Members: members})
		} else if !a.samples(kind) {
			screening.Left = append(screening.Left, kind.Key(name))
		}
	}
	if want != nil {
		err = a.node.Store.Screen(ctx, screening, want)
	}
	return s, bytes, more, err
}

func (a audit) compareAlone(ctx context.Context, kind *index.KeyKind, key record.PublicKey) error {
	s := a.node.Index.Acquire()
	defer s.Release()
	return a.node.Store.Compare(ctx, key, kind.Holds(s, key.Name), func(drift record.Drift) error { return a.confirm(ctx, kind, s, drift) })
}

// confirm tells of drifts from a snapshot, less the members that commits have changed since. Those only seem to differ.
func (a audit) confirm(ctx context.Context, kind *index.KeyKind, then *index.Snapshot, drifts ...record.Drift) error {
	if len(drifts) == 0 {
		return nil
	}
	if err := a.node.CatchUp(ctx); err != nil {
		return err
	}
	now := a.node.Index.Acquire()
	defer now.Release()
	for _, drift := range drifts {
		before, after := kind.Lookup(then, drift.Name), kind.Lookup(now, drift.Name)
		changed := func(member string) bool {
			old, was := before(member)
			value, is := after(member)
			return was != is || old != value
		}
		drift.Missing, drift.Extra = slices.DeleteFunc(drift.Missing, changed), slices.DeleteFunc(drift.Extra, changed)
		if now.Err() != nil {
			return errDamaged
		}
		if differs(drift) {
			if err := a.found(kind, drift); err != nil {
				return err
			}
		}
	}
	return nil
}
