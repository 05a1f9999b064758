package view

import (
	"cmp"
	"context"

	"github.com/go-json-experiment/json/jsontext"

	"endorsed/internal/index"
	"endorsed/internal/record"
)

const cacheOverhead = 160 // bytes for each body

// Bodies returns the JSON of served records, in order. It costs one store
// command, or none if all are cached. It may fail with index.ErrStale.
func (v *View) Bodies(ctx context.Context, wanted []index.Body) ([]string, error) {
	bodies := make([]string, len(wanted))
	var headers []record.Record
	places := map[string]int{} // in headers, by version
	for i, body := range wanted {
		bodies[i], _ = v.bodies.Get(cacheKey(body))
		if bodies[i] != "" {
			continue
		}
		version := body.Version()
		if _, asked := places[version]; !asked {
			places[version] = len(headers)
			headers = append(headers, body.Header())
		}
	}
	stored, err := v.store.Bodies(ctx, headers)
	if err != nil {
		return nil, err
	}
	var stale []record.Key
	read := map[string]string{} // by cache key
	for i, body := range wanted {
		if bodies[i] != "" {
			continue
		}
		key := cacheKey(body)
		if read[key] == "" {
			read[key], err = present(body, stored[places[body.Version()]])
			if err != nil {
				stale = append(stale, body.Key())
				continue
			}
			v.bodies.Add(key, read[key], len(key)+len(read[key])+cacheOverhead)
		}
		bodies[i] = read[key]
	}
	if len(stale) > 0 {
		v.advancing.Lock()
		defer v.advancing.Unlock()
		return nil, cmp.Or(v.refresh(ctx, v.head(), stale), index.ErrStale)
	}
	return bodies, nil
}

func cacheKey(body index.Body) string {
	if body.AsWritten {
		return "as written " + body.Version()
	}
	return body.Version()
}

// present gives a stored body the form that is wanted. One that is not quite
// JSON, as an edited export may have it, can only be served cleaned, or else as null.
func present(body index.Body, stored string) (string, error) {
	if !body.AsWritten {
		return body.Collection().Nested.Clean(stored)
	}
	written, err := jsontext.AppendFormat(nil, []byte(stored), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if err == nil {
		return string(written), nil
	}
	cleaned, err := body.Collection().Schema.Clean(stored)
	if err != nil && stored != "" {
		return "null", nil
	}
	return cleaned, err
}

// CachedBytes is the weight of the cached bodies.
func (v *View) CachedBytes() int { return v.bodies.Weight() }

// DropCache gives up the cached bodies.
func (v *View) DropCache() { v.bodies.Clear() }
