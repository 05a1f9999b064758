// Package backup moves a whole store through a file of JSON lines: a header,
// a line for each row, and a count that shows the file to be complete. An import
// goes through the writer like any other change, and takes exports of both formats.
package backup

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"endorsed/internal/base/bom"
	"endorsed/internal/record"
	"endorsed/store"
)

const version = store.Format

// A line has one of its members, but for the header, which may have the first two.
type line struct {
	Version int               `json:"endorsedExport,omitzero"`
	Choice  *record.Choice    `json:"choice,omitzero"`
	Actor   *store.OlderActor `json:"actor,omitzero"`
	Record  *record.Record    `json:"record,omitzero"`
	Label   *record.Label     `json:"label,omitzero"`
	Meta    *record.Meta      `json:"mark,omitzero"`
	Rows    *int              `json:"rows,omitzero"`
}

// Export writes every row and returns how many. It is safe beside a running
// daemon: the cursors are read first, so a replay from them covers what changes meanwhile.
// The count that shows the file to be whole is written only if the store has lost nothing since a commit.
func Export(ctx context.Context, s *store.Store, since record.Position, w io.Writer) (rows int, err error) {
	_, cursor, err := s.Head(ctx)
	if err != nil {
		return 0, err
	}
	chosen, err := s.Metadata(ctx, record.CatalogID)
	if err != nil {
		return 0, err
	}
	buffered := bufio.NewWriter(w)
	encoder := jsontext.NewEncoder(buffered, jsontext.AllowInvalidUTF8(true))
	write := func(l line) {
		if err == nil {
			err = json.MarshalEncode(encoder, l)
			rows++
		}
	}
	write(line{Version: version, Choice: record.ChoiceIn(chosen[record.CatalogID])})
	rows = 0
	metas := []record.Meta{{Name: record.Cursor, Value: cursor}}
	visit := func(page []record.Row) error {
		for _, row := range page {
			switch row := row.(type) {
			case record.Actor:
				write(line{Actor: &store.OlderActor{Actor: row}})
			case record.Record:
				write(line{Record: &row})
			case record.Label:
				write(line{Label: &row})
			case record.Meta:
				metas = append(metas, row)
			}
		}
		return err
	}
	// Metadata comes first, so that no labeler's cursor is past a label that is missing.
	// Records come last, so that an import never shows one that is hidden.
	for _, spaces := range [][]record.Space{{record.Metadata}, {record.Actors, record.Labels}, {record.Records}} {
		only := store.Selection{Wanted: func(key record.Key) bool { return slices.Contains(spaces, key.Space) }}
		if err := s.Scan(ctx, only, visit); err != nil {
			return 0, err
		}
	}
	if err := mustBeIntact(ctx, s, since); err != nil {
		return 0, err
	}
	for _, meta := range metas {
		write(line{Meta: &meta})
	}
	total := rows
	write(line{Rows: &total})
	return total, errors.Join(err, buffered.Flush())
}

var errLost = errors.New("the store was emptied, went back or took more writes than its log holds during the export; run it again")

// mustBeIntact asks the log, since no row tells a restored store from the one that was lost.
// An eviction leaves no trace there, so the rows are counted too.
func mustBeIntact(ctx context.Context, s *store.Store, since record.Position) error {
	head, _, err := s.Head(ctx)
	if err != nil {
		return err
	}
	leads, err := s.Leads(ctx, since, head)
	if !leads {
		return cmp.Or(err, errLost)
	}
	loss, err := s.Shortfall(ctx)
	if loss != (record.Loss{}) {
		return fmt.Errorf("the store lacks %d rows or more, which Redis may have evicted; import your last backup", max(loss.Rows, 1))
	}
	return err
}

// Head returns the commit to export since. A store is empty if it holds nothing, or only a daemon's notes of a loss.
func Head(ctx context.Context, s *store.Store) (head record.Position, empty bool, err error) {
	head, _, errHead := s.Head(ctx)
	metas, errGap := s.Metadata(ctx, record.Gap)
	if err := errors.Join(errHead, errGap); err != nil {
		return head, false, err
	}
	if metas[record.Gap].Value == 0 && head != (record.Position{}) {
		return head, false, nil
	}
	found := errors.New("found one")
	accounts := store.Selection{Wanted: func(key record.Key) bool { return key.Space == record.Actors }}
	err = s.Scan(ctx, accounts, func([]record.Row) error { return found })
	if errors.Is(err, found) {
		return head, false, nil
	}
	return head, err == nil, err
}

// ChoiceOf returns what the store of an export indexed, or nil if its header does not say.
func ChoiceOf(r io.Reader) *record.Choice {
	var header line
	_ = json.UnmarshalDecode(jsontext.NewDecoder(bom.NewReader(r)), &header) // Import says what is wrong with it
	return header.Choice
}

// read visits the rows of an export, and fails unless it is whole.
func read(r io.Reader, visit func(line) error) (rows int, err error) {
	decoder := jsontext.NewDecoder(bom.NewReader(r))
	var header line
	err = json.UnmarshalDecode(decoder, &header)
	if err != nil || header.Version == 0 {
		return 0, fmt.Errorf(`not a file that endorsed export wrote: it must begin with {"endorsedExport":%d}`, version)
	}
	if header.Version > version {
		return 0, fmt.Errorf("the export has format %d and this release reads format %d; upgrade endorsed", header.Version, version)
	}
	for ; ; rows++ {
		var l line
		err := json.UnmarshalDecode(decoder, &l)
		switch {
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			return rows, fmt.Errorf("the export is cut short after %d rows", rows)
		case err != nil:
		case l.Rows == nil:
			err = visit(l)
		case *l.Rows != rows:
			return rows, fmt.Errorf("the export has %d rows of %d", rows, *l.Rows)
		default:
			if _, err := decoder.ReadToken(); !errors.Is(err, io.EOF) {
				return rows, errors.New("the file goes on after the export's end, as if another were appended")
			}
			return rows, nil
		}
		if err != nil {
			return rows, fmt.Errorf("row %d: %w", rows+1, err)
		}
	}
}

// Import hands an export to a sink and returns how many rows it had. It keeps
// whatever is newer than the export. Cursors move only once the file has proved whole.
func Import(ctx context.Context, r io.Reader, sink record.Sink) (rows int, err error) {
	var last []record.Change
	choice := record.Meta{Name: record.CatalogID}
	rows, err = read(r, func(l line) error {
		row, err := l.row()
		if err != nil {
			return err
		}
		if meta, ok := row.(record.Meta); ok {
			if meta.Name == record.CatalogID {
				choice = meta
			} else if !store.IsOlderMeta(meta.Name) {
				last = append(last, record.Restore{Row: row})
			}
			return nil
		}
		// What an actor says is gone must not turn away the export's own records.
		if a, ok := row.(record.Actor); ok && (a.Sync != record.Sync{} || a.Erased != "" || a.Rewind != record.Rewind{}) {
			last = append(last, record.Restore{Row: row})
			a.Sync, a.Erased, a.Rewind = record.Sync{}, "", record.Rewind{}
			row = a
		}
		return sink.Submit(ctx, record.Restore{Row: row})
	})
	if err != nil {
		return rows, fmt.Errorf("%w; its cursors were not restored", err)
	}
	return rows, sink.Commit(ctx, append(last, record.Restore{Row: choice})...)
}

// A Summary tells how long an export is, and which store wrote it.
type Summary struct {
	Rows     int
	began    int64 // zero if no daemon had run on the store
	Lost     int64 // when the store last lost rows
	accounts map[syntax.DID]bool
}

// Summarize fails unless r has a whole export.
func Summarize(r io.Reader) (s Summary, err error) {
	s.accounts = map[syntax.DID]bool{}
	s.Rows, err = read(r, func(l line) error {
		switch {
		case l.Actor != nil:
			s.accounts[l.Actor.DID] = true
		case l.Meta != nil && l.Meta.Name == record.Began:
			s.began = l.Meta.Value
		case l.Meta != nil && l.Meta.Name == record.Lost:
			s.Lost = l.Meta.Value
		}
		return nil
	})
	return s, err
}

// SameStoreAs goes by the time at which a store began, which an import into an empty store carries
// over. An older export that has no such time is of the same store if all its accounts are still there.
func (s Summary) SameStoreAs(older Summary) bool {
	if older.began != 0 {
		return s.began == older.began
	}
	for did := range older.accounts {
		if !s.accounts[did] {
			return false
		}
	}
	return true
}

// row checks what decoding into indigo's types has not.
func (l line) row() (record.Row, error) {
	switch {
	case l.Record != nil:
		_, errRef := record.ParseRef(l.Record.URI)
		_, errRev := syntax.ParseTID(string(l.Record.Rev))
		return *l.Record, errors.Join(errRef, errRev)
	case l.Actor != nil && l.Actor.DID != "":
		return l.Actor.Migrated(), nil
	case l.Label != nil && l.Label.Src != "":
		return *l.Label, nil
	case l.Meta != nil && l.Meta.Name != "":
		return *l.Meta, nil
	}
	return nil, errors.New("it is not a record, an actor, a label or a mark")
}
