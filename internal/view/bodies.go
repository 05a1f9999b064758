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
func (v *View) Bodies(ctx context.Context, entries []index.Entry) ([]string, error) {
	bodies, versions := make([]string, len(entries)), make([]string, len(entries))
	missing := map[string]string{} // by version
	var wanted []int
	var headers []record.Record
	for i, e := range entries {
		versions[i] = e.Version()
		bodies[i], _ = v.bodies.Get(versions[i])
		if _, asked := missing[versions[i]]; bodies[i] == "" && !asked {
			missing[versions[i]], wanted, headers = "", append(wanted, i), append(headers, e.Header())
		}
	}
	stored, err := v.store.Bodies(ctx, headers)
	if err != nil {
		return nil, err
	}
	var stale []record.Key
	for n, i := range wanted {
		body, err := entries[i].Collection().Schema.Clean(stored[n])
		if err != nil {
			stale = append(stale, headers[n].Key())
			continue
		}
		missing[versions[i]] = body
		v.bodies.Add(versions[i], body, len(versions[i])+len(body)+cacheOverhead)
	}
	if len(stale) > 0 {
		v.advancing.Lock()
		defer v.advancing.Unlock()
		return nil, cmp.Or(v.refresh(ctx, v.head(), stale), index.ErrStale)
	}
	for i, version := range versions {
		bodies[i] = cmp.Or(bodies[i], missing[version])
	}
	return bodies, nil
}

// CachedBytes is the weight of the cached bodies.
func (v *View) CachedBytes() int { return v.bodies.Weight() }

// DropCache gives up the cached bodies.
func (v *View) DropCache() { v.bodies.Clear() }
