package backup_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"golang.org/x/text/encoding/unicode"

	"endorsed/internal/app"
	"endorsed/internal/node"
	"endorsed/internal/node/backup"
	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
	"endorsed/store"
)

const (
	endorsements = "fund.at.graph.endorse"
	fern, moss   = "fern.example", "moss.example"
	labeler      = "did:web:labeler.example"
	// start is 2026-01-01.
	start = 1_767_225_600_000_000
)

var active, inactive, blocked = simnet.DID(1), simnet.DID(2), simnet.DID(3)

func endorse(at int64, did, subject string) []byte {
	return simnet.Create(at, did, endorsements, "k", fmt.Sprintf(`{"subject":%q}`, subject))
}

func progress(name record.MetaKey, value int64) record.Progress {
	return record.Progress{Meta: record.Meta{Name: name, Value: value}}
}

// filled returns a node on Redis with every kind of row.
func filled(t *testing.T) *nodetest.Node {
	n := nodetest.Start(t, node.Config{})
	n.Feed(
		endorse(start, active, fern),
		endorse(start, inactive, fern),
		simnet.Account(start+1, inactive, "deactivated"),
		simnet.Create(start+2, active, "org.hypercerts.claim.activity", "flawed", `{"title":"é \n <\u0000>"}`),
		simnet.Create(start+3, active, endorsements, "gone", `{"subject":"gone.example"}`),
		simnet.Delete(start+4, active, endorsements, "gone"),
	)
	n.MustCommit(
		record.Block{DID: syntax.DID(blocked), Blocked: true},
		record.Label{Src: labeler, URI: active, Val: "trusted", At: start},
		progress(record.LabelCursor(labeler), 50),
		progress(record.Cursor, start+5),
	)
	return n
}

func embedded(t *testing.T, config node.Config) *nodetest.Node {
	s, err := store.OpenFile(t.TempDir())
	testkit.Must(t, err)
	return nodetest.On(t, s, config)
}

func exportTo(t *testing.T, n *nodetest.Node, w io.Writer) (rows int, err error) {
	t.Helper()
	head, _, err := n.Store.Head(t.Context())
	testkit.Must(t, err)
	return backup.Export(t.Context(), n.Store, head, w)
}

func export(t *testing.T, n *nodetest.Node) string {
	t.Helper()
	var file strings.Builder
	rows, err := exportTo(t, n, &file)
	testkit.Must(t, err)
	testkit.Equal(t, "rows, without the header and the count", rows, strings.Count(file.String(), "\n")-2)
	return file.String()
}

func restore(t *testing.T, n *nodetest.Node, file string) (rows int) {
	t.Helper()
	rows, err := backup.Import(t.Context(), strings.NewReader(file), n)
	testkit.Must(t, err)
	return rows
}

// stored returns all that a store holds but the count of commands, to which an import adds.
func stored(t *testing.T, n *nodetest.Node) map[record.Key]record.Row {
	t.Helper()
	_, cursor, err := n.Store.Head(t.Context())
	testkit.Must(t, err)
	meta := record.Meta{Name: record.Cursor, Value: cursor}
	rows := map[record.Key]record.Row{meta.Key(): meta}
	testkit.Must(t, n.Store.Scan(t.Context(), store.Selection{}, func(page []record.Row) error {
		for _, row := range page {
			if !strings.HasPrefix(row.Key().ID, "commands ") {
				rows[row.Key()] = row
			}
		}
		return nil
	}))
	return rows
}

func expectSets(t *testing.T, n *nodetest.Node, want map[string][]string) {
	t.Helper()
	public, err := n.Redis.Sets()
	testkit.Must(t, err)
	testkit.Equal(t, "public sets", public, want)
}

func TestEveryRowGoesFromRedisToAFileStoreAndBack(t *testing.T) {
	source := filled(t)
	file := export(t, source)
	// A store must pass on even the records that it does not index.
	between := embedded(t, node.Config{Catalog: nodetest.CatalogOf(app.Choice{Apps: []string{"atfund"}})})
	testkit.Equal(t, "imported rows", restore(t, between, file), strings.Count(file, "\n")-2)
	testkit.Equal(t, "rows in the file store", stored(t, between), stored(t, source))

	target := nodetest.Start(t, node.Config{})
	restore(t, target, export(t, between))
	testkit.Equal(t, "rows back in Redis", stored(t, target), stored(t, source))
	expectSets(t, target, map[string][]string{fern: {active}})
}

func TestAnExportHasItsActorsBeforeTheirRecords(t *testing.T) {
	var kinds []string
	for line := range strings.Lines(export(t, filled(t))) {
		kind := strings.Split(line, `"`)[1]
		if kind != "label" { // labels may come anywhere among the records
			kinds = append(kinds, kind)
		}
	}
	testkit.Equal(t, "kinds of line", slices.Compact(kinds), []string{"endorsedExport", "actor", "record", "mark", "rows"})
}

func TestAnExportReadsEachBodyOnce(t *testing.T) {
	const size = 200_000
	n := nodetest.Start(t, node.Config{})
	n.Feed(simnet.Create(start, active, endorsements, "k", fmt.Sprintf(`{"subject":%q,"note":%q}`, fern, strings.Repeat("x", size))))
	_, before := n.Store.Traffic()
	_, err := exportTo(t, n, io.Discard)
	testkit.Must(t, err)
	_, after := n.Store.Traffic()
	testkit.Equal(t, "copies of the body received", (after-before)/size, 1)
}

func TestAnExportIsWholeOnlyWhileTheLogShowsThatNothingWasLost(t *testing.T) {
	n := filled(t)
	since, _, err := n.Store.Head(t.Context())
	testkit.Must(t, err)
	n.Feed(endorse(start+6, active, moss))
	_, err = backup.Export(t.Context(), n.Store, since, io.Discard)
	testkit.Must(t, err)

	head, _, err := n.Store.Head(t.Context())
	testkit.Must(t, err)
	_, err = n.Store.Commit(t.Context(), store.Commit{After: head, TrimLog: head.Offset})
	testkit.Must(t, err)
	_, err = backup.Export(t.Context(), n.Store, since, io.Discard)
	if err == nil || !strings.Contains(err.Error(), "than its log holds") {
		t.Errorf("got %v", err)
	}
}

// A hookedFile calls a function before each write.
type hookedFile struct {
	strings.Builder
	before func()
}

func (f *hookedFile) Write(p []byte) (int, error) {
	f.before()
	return f.Builder.Write(p)
}

func TestNoLabelersCursorIsPastTheLabelsOfAnExport(t *testing.T) {
	n := nodetest.Start(t, node.Config{})
	var earlier, later []record.Change
	for i := range 4000 { // some pages of rows, with the cursors anywhere among them
		earlier = append(earlier, record.Block{DID: syntax.DID(simnet.DID(i)), Blocked: true})
	}
	for i := range 20 {
		src := syntax.DID(fmt.Sprintf("did:web:labeler%d.example", i))
		earlier = append(earlier, progress(record.LabelCursor(src), 50))
		later = append(later, record.Label{Src: src, URI: active, Val: "trusted", At: start}, progress(record.LabelCursor(src), 51))
	}
	n.MustCommit(earlier...)
	file := hookedFile{before: sync.OnceFunc(func() { n.MustCommit(later...) })}
	_, err := exportTo(t, n, &file)
	testkit.Must(t, err)
	testkit.Equal(t, "cursors from before the labels", strings.Count(file.String(), `:50}}`), 20)
}

func TestAnExportThatCannotBeWrittenFails(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "export.jsonl"))
	testkit.Must(t, err)
	testkit.Must(t, file.Close())
	if _, err := exportTo(t, filled(t), file); !errors.Is(err, os.ErrClosed) {
		t.Errorf("got %v", err)
	}
}

func TestAnExportThatAShellSavedAsUTF16IsRead(t *testing.T) {
	source, target := filled(t), embedded(t, node.Config{})
	file, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(export(t, source))
	testkit.Must(t, err)
	restore(t, target, file)
	testkit.Equal(t, "rows", stored(t, target), stored(t, source))
}

func TestAnImportKeepsWhatIsNewerButRestoresABlock(t *testing.T) {
	const later = start + 100
	target := nodetest.Start(t, node.Config{})
	target.Feed(
		endorse(later, active, moss),
		endorse(later, inactive, moss),
		simnet.Account(later+1, inactive, ""),
		endorse(later+2, blocked, moss),
		simnet.Account(later+3, blocked, ""),
	)
	negation := record.Label{Src: labeler, URI: active, Val: "trusted", At: later, Neg: true}
	target.MustCommit(negation, progress(record.LabelCursor(labeler), 60), progress(record.Cursor, later+4))

	restore(t, target, export(t, filled(t)))
	expectSets(t, target, map[string][]string{moss: {active, inactive}})
	testkit.Equal(t, "label", stored(t, target)[negation.Key()], record.Row(negation))
	testkit.Equal(t, "cursor", target.Meta(record.Cursor), later+4)
	testkit.Equal(t, "labeler's cursor", target.Meta(record.LabelCursor(labeler)), 60)
}

func TestAFileThatIsNotAWholeExportIsRefusedAndMovesNoCursor(t *testing.T) {
	const (
		header = `{"endorsedExport":1}` + "\n"
		begun  = header + `{"mark":{"name":"cursor","value":7}}` + "\n"
		whole  = begun + `{"rows":1}` + "\n"
	)
	n := embedded(t, node.Config{})
	for _, c := range []struct{ file, want string }{
		{``, `not a file that endorsed export wrote: it must begin with {"endorsedExport":2}`},
		{strings.TrimPrefix(whole, header), "not a file that endorsed export wrote"},
		{`{"endorsedExport":3}`, "the export has format 3 and this release reads format 2; upgrade endorsed"},
		{begun, "the export is cut short after 1 rows; its cursors were not restored"},
		{begun + `{"actor":{"di`, "the export is cut short after 1 rows"},
		{begun + `{"rows":2}`, "the export has 1 rows of 2; its cursors were not restored"},
		{whole + whole, "the file goes on after the export's end"},
		{begun + `nonsense`, "row 2: "},
		{begun + `{"actor":{}}`, "row 2: it is not a record, an actor, a label or a mark"},
		{begun + `{"label":{}}`, "row 2: it is not a record, an actor, a label or a mark"},
		{begun + `{"mark":{}}`, "row 2: it is not a record, an actor, a label or a mark"},
		{begun + `{"actor":{"did":"alice"}}`, "DID syntax"},
		{begun + `{"record":{"uri":"at://a.example/a.b.c/k","rev":"2222222222222"}}`, "row 2: its authority must be a DID"},
		{begun + `{"record":{"uri":"at://did:web:a.example/a.b.c/k"}}`, "row 2: expected TID"},
	} {
		_, err := backup.Import(t.Context(), strings.NewReader(c.file), n)
		if !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s:\n got %v\nwant %s", c.file, err, c.want)
		}
		n.MustCommit() // whatever was queued
		testkit.Equal(t, "cursor after "+c.file, n.Meta(record.Cursor), 0)
	}
	restore(t, n, whole)
	testkit.Equal(t, "cursor after the whole file", n.Meta(record.Cursor), 7)
}
