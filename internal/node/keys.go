package node

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"

	"endorsed/internal/index"
	"endorsed/internal/record"
	"endorsed/internal/view"
)

// sample keeps a start cheap where each key costs a command. Whatever the daemon itself leaves wrong has dirt to show for it.
const sample = 160

var (
	errDrift     = errors.New("a public key differs from the index")
	errOtherKeys = errors.New("the store's daemon keeps other public keys than this process would; run the same release, with the same --lexicons")
)

// tendKeys reads every key only for a reason, as each may cost a command.
func (t *tender) tendKeys(ctx context.Context, due bool) (err error) {
	const costly = 500
	if t.owed && t.audits.Tokens() < 1 {
		return nil
	}
	commands := t.Store.Commands()
	due = due || t.owed
	if !due && !t.checked {
		due, err = t.keysNeedMending(ctx)
	}
	if due && err == nil {
		count, first := 0, ""
		err = t.RepairKeys(ctx, func(drift record.Drift) { count, first = count+1, cmp.Or(first, drift.String()) })
		if count > 0 {
			slog.Warn("mending public keys that differ from the records", "keys", count, "first", first)
		}
	}
	t.checked, t.owed = err == nil, due && err != nil
	if t.owed && ctx.Err() == nil && t.Store.Commands()-commands > costly {
		slog.Warn("the public keys could not all be checked", "error", err)
		t.audits.Allow()
	}
	return err
}

func (n *Node) keysNeedMending(ctx context.Context) (bool, error) {
	dirt, err := n.Store.Dirt(ctx)
	if err != nil || dirt != "" || n.inherits() {
		return true, err
	}
	abandoned, err := n.view.AuditKeys(ctx, view.Audit{Sample: sample, Found: func(*index.KeyKind, record.Drift) error { return errDrift }})
	if errors.Is(err, errDrift) {
		return true, nil
	}
	return abandoned || n.Meta(record.Abandoned) != 0, err
}

// inherits reports whether public keys may have members that are right, though the index does not
// know of them: another program put them there, or Redis has lost their rows.
func (n *Node) inherits() bool {
	isInherited := func(kind *index.KeyKind) bool { return kind.Inherited }
	return n.Store.Billed() && n.Meta(record.Owned) == 0 && slices.ContainsFunc(n.Index.Catalog.Kept, isInherited)
}

// once passes on only the first part of each key's drift.
func once(found func(record.Drift)) func(record.Drift) {
	var last record.PublicKey
	return func(drift record.Drift) {
		if drift.PublicKey != last {
			found(drift)
		}
		last = drift.PublicKey
	}
}

// CompareKeys tells found of each public key that differs from the index.
func (n *Node) CompareKeys(ctx context.Context, found func(record.Drift)) error {
	if n.view.KeepsOtherKeys() && n.Meta(record.CatalogID) == n.Index.Catalog.ID { // after a change of apps, its own kinds can still be compared
		return errOtherKeys
	}
	found = once(found)
	_, err := n.view.AuditKeys(ctx, view.Audit{Found: func(_ *index.KeyKind, drift record.Drift) error {
		found(drift)
		return nil
	}})
	return err
}

// RepairKeys is CompareKeys, and also mends them, a batch at a time. If the store has been read since the last gap, this
// is the last step of the repair. Before that, it removes nothing that the store inherits.
func (n *Node) RepairKeys(ctx context.Context, mended func(record.Drift)) error {
	standing := index.Read(n.Index, (*index.Snapshot).Coverage)
	inherits := n.inherits()
	dirt, err := n.Store.Dirt(ctx)
	if err == nil && dirt != "" {
		err = n.CatchUp(ctx) // with the commit that added it
	}
	if err == nil {
		err = n.lapse(ctx)
	}
	if err != nil {
		return err
	}
	mended, submitted, spared := once(mended), false, false
	abandoned, err := n.view.AuditKeys(ctx, view.Audit{Dirty: dirt != "", Found: func(kind *index.KeyKind, drift record.Drift) error {
		if kind.Inherited && inherits && !standing.Read() && len(drift.Extra) > 0 {
			drift.Extra, spared = nil, true
		}
		if len(drift.Missing)+len(drift.Extra) == 0 && !drift.WrongType {
			return nil
		}
		mended(drift)
		submitted = true
		return n.Submit(ctx, record.Repair{Drift: drift})
	}})
	if err != nil {
		return err
	}
	changes := n.noteAbandoned(abandoned)
	if dirt != "" || n.Store.Dirty() { // another process may have cleaned it, which only a commit tells this one
		changes = append(changes, record.Clean{Dirt: dirt})
	}
	if standing.Read() && !standing.Audited {
		slog.Info("the gap is repaired", "repos", standing.Total, "unread", standing.Unread, "unavailable", standing.Unavailable)
		changes = append(changes, record.Raise(record.Audited, standing.Gap+1))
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
	var mark int64
	if abandoned {
		slog.Warn("the key complete stays absent, since Redis has public keys of an app that is off; turn that on, or delete them and restart")
		mark = 1
	}
	if mark == n.Meta(record.Abandoned) {
		return nil
	}
	return []record.Change{record.Reset(record.Abandoned, mark)}
}

// lapse takes the labels that have expired out of their sets.
func (n *Node) lapse(ctx context.Context) error {
	if !index.Read(n.Index, (*index.Snapshot).LabelsExpired) {
		return nil
	}
	return n.Commit(ctx, record.ExpireLabels{})
}
