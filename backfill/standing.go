package backfill

import (
	"cmp"
	"context"
	"errors"

	"endorsed/internal/network"
	"endorsed/internal/record"
)

// A standing is an account's status, and who hid it if that is not active.
type standing struct {
	status record.Status
	by     record.Party
}

func (s standing) String() string { return cmp.Or(string(s.status), "active") }

func (v *visit) heldStanding() standing { return standing{v.before.Status, v.before.HiddenBy} }

// judge weighs the PDS's word against the relay's. Neither can lift what the other has hidden.
func (v *visit) judge(ctx context.Context) error {
	hider := v.before.HiddenBy
	if v.unavailable() {
		// An absent repo is hidden, which can be undone, unless there is a better reason already.
		if hider != record.ByRelay && (hider != record.ByPDS || !v.head.Absent) {
			v.standing = standing{v.head.Status, record.ByPDS}
		}
		return nil
	}
	if v.stranger() {
		return nil
	}
	status, err := v.Network.RelayStatus(ctx, v.before.DID)
	switch {
	case err != nil && !errors.Is(err, network.ErrNotFound):
		v.blameless = true
		return err
	case err != nil && hider == record.ByRelay: // only the stream can lift it
	case hider == record.ByRelay && status.Relayed() == record.ByRelay, status == record.Takendown, status == record.Suspended:
		v.standing = standing{status, record.ByRelay}
	default:
		v.standing = standing{}
	}
	return nil
}

// bury ends the visit to a DID that PLC has tombstoned. The PDS is kept, to show that it once resolved.
func (v *visit) bury() {
	v.account = network.Account{DID: v.before.DID, Identity: record.Identity{PDS: v.before.PDS}}
	v.done.Identity = true
	if v.before.HiddenBy != record.ByRelay {
		v.standing = standing{cmp.Or(v.before.Status, record.Tombstoned), record.ByPLC}
	}
}
