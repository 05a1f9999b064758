package view

import (
	"cmp"
	"context"

	"endorsed/internal/index"
	"endorsed/internal/record"
)

const cacheOverhead = 160 // bytes for each body

// Bodies returns the cleaned JSON of served entries, in order. It costs one
// store command, or none if all are cached. It may fail with index.ErrStale.
func (v *View) Bodies(ctx context.Context, entries []*index.Entry) ([]string, error) {
	bodies := make([]string, len(entries))
	var keys []record.Key
	missing := map[*index.Entry]string{}
	var wanted []*index.Entry
	for i, e := range entries {
		bodies[i], _ = v.bodies.Get(e)
		if bodies[i] != "" {
			continue
		}
		if _, asked := missing[e]; !asked {
			missing[e], wanted, keys = "", append(wanted, e), append(keys, e.Key())
		}
	}
	rows, err := v.store.Get(ctx, keys)
	if err != nil {
		return nil, err
	}
	var stale []record.Key
	for i, e := range wanted {
		row, _ := rows[i].(record.Record)
		body, err := e.Collection().Schema.Clean(row.Body)
		if row.CID != e.CID() || err != nil {
			stale = append(stale, keys[i])
			continue
		}
		missing[e] = body
		v.bodies.Add(e, body, len(body)+cacheOverhead)
	}
	if len(stale) > 0 {
		v.advancing.Lock()
		defer v.advancing.Unlock()
		return nil, cmp.Or(v.refresh(ctx, stale), index.ErrStale)
	}
	for i, e := range entries {
		bodies[i] = cmp.Or(bodies[i], missing[e])
	}
	return bodies, nil
}

// DropCache gives up the cached bodies.
func (v *View) DropCache() { v.bodies.Clear() }
