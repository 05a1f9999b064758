package view

import (
	"context"

	"endorsed/internal/record"
)

// AuditSets returns the public sets that differ from the index. An index that
// makes no sets has no opinion on them.
func (v *View) AuditSets(ctx context.Context) ([]record.SetDrift, error) {
	if !v.Catalog.HasSets() {
		return nil, nil
	}
	before := v.head()
	drifts, err := v.store.AuditSets(ctx, v.Index)
	// A set that a commit changes during the audit only seems to differ.
	const rechecks = 4
	for range rechecks {
		if err != nil || len(drifts) == 0 {
			break
		}
		err = v.CatchUp(ctx)
		if err != nil || v.head() == before {
			break
		}
		before = v.head()
		drifts, err = v.store.Recheck(ctx, v.Index, drifts)
	}
	return drifts, err
}
