package ingest

import (
	"context"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
	"endorsed/store"
)

// dormant has the stored rows that the index leaves out, as far as one commit
// needs them: an erasure must reach them, and an import must not undo them. A plan
// does no I/O, so it notes what it lacks, and is made again once that has been read.
type dormant struct {
	rows  map[record.Key]record.Row // nil for one that is not stored
	repos map[syntax.DID][]string   // URIs

	lackedRows  []record.Key
	lackedRepos []syntax.DID
}

func newDormant() *dormant {
	return &dormant{rows: map[record.Key]record.Row{}, repos: map[syntax.DID][]string{}}
}

func (d *dormant) row(key record.Key) record.Row {
	row, known := d.rows[key]
	if !known {
		d.rows[key] = nil
		d.lackedRows = append(d.lackedRows, key)
	}
	return row
}

func (d *dormant) repo(did syntax.DID) []string {
	uris, known := d.repos[did]
	if !known {
		d.repos[did] = nil
		d.lackedRepos = append(d.lackedRepos, did)
	}
	return uris
}

func (d *dormant) lacking() bool { return len(d.lackedRows)+len(d.lackedRepos) > 0 }

// readDormant fetches what the last plan lacked.
func (w *Writer) readDormant(ctx context.Context, d *dormant) error {
	if err := w.readDormantRepos(ctx, d); err != nil {
		return err
	}
	err := w.store.GetEach(ctx, record.Position{}, d.lackedRows, func(keys []record.Key, rows []record.Row) error {
		for i, row := range rows {
			d.rows[keys[i]] = withoutBody(row)
		}
		return nil
	})
	d.lackedRows, d.lackedRepos = nil, nil
	return err
}

// readDormantRepos goes through the store's keys once, however many repos are lacked.
func (w *Writer) readDormantRepos(ctx context.Context, d *dormant) error {
	if d.lackedRepos == nil {
		return nil
	}
	slices.Sort(d.lackedRepos)
	only := store.Selection{Wanted: func(key record.Key) bool {
		_, lacked := slices.BinarySearch(d.lackedRepos, record.Ref{URI: key.ID}.DID())
		return lacked && key.Space == record.Records && w.view.Catalog.IsDormant(key)
	}}
	if len(d.lackedRepos) == 1 {
		only.Repo = d.lackedRepos[0] // and the store need not send the other keys
	}
	err := w.store.Scan(ctx, only, func(rows []record.Row) error {
		for _, row := range rows {
			ref, _ := row.Key().Record()
			d.rows[row.Key()] = withoutBody(row)
			d.repos[ref.DID()] = append(d.repos[ref.DID()], ref.URI)
		}
		return nil
	})
	for _, did := range d.lackedRepos {
		if err == nil && d.repos[did] == nil {
			w.view.ForgetDormant(did)
		}
	}
	return err
}

func withoutBody(row record.Row) record.Row {
	r, isRecord := row.(record.Record)
	if !isRecord {
		return row
	}
	r.Body = ""
	r.Rev, r.CID = syntax.TID(strings.Clone(string(r.Rev))), syntax.CID(strings.Clone(string(r.CID))) // or they would pin it
	return r
}
