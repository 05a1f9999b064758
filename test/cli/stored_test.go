package cli

import (
	"bytes"
	"compress/gzip"
	"flag"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/google/go-cmp/cmp"

	"endorsed/internal/node"
	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

// testdata/format1 has one store as format 1 wrote it: a Redis snapshot, an
// embedded file and an export. Every later release must open all three, so they
// are never written again. A new format adds a directory, with -write-fixture.
var writeFixture = flag.String("write-fixture", "", "write a store in the current format to this new `directory`")

const river = "did:web:river-trust.example"

func fixture(t *testing.T, name string) string {
	path, err := filepath.Abs(filepath.Join("testdata", "format1", name))
	testkit.Must(t, err)
	return path
}

func unpack(t *testing.T, name, dir string) {
	packed, err := os.Open(fixture(t, name+".gz"))
	testkit.Must(t, err)
	defer packed.Close()
	reader, err := gzip.NewReader(packed)
	testkit.Must(t, err)
	data, err := io.ReadAll(reader)
	testkit.Must(t, err)
	testkit.Must(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
}

func sortedLines(text string) []string {
	lines := slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool {
		return strings.Contains(line, `"commands `) || strings.HasPrefix(line, `{"rows"`) // each store has its own bill
	})
	slices.Sort(lines)
	return lines
}

func TestFormat1OpensWhole(t *testing.T) {
	export := fixture(t, "export.jsonl")
	for name, prepare := range map[string]func(*testing.T) string{
		"redis snapshot": func(t *testing.T) string {
			redis := testkit.StartRedis(t)
			redis.Kill()
			unpack(t, "dump.rdb", redis.Dir)
			redis.Start()
			return "REDIS_URL=" + redis.URL
		},
		"embedded file": func(t *testing.T) string {
			dir := t.TempDir()
			unpack(t, "endorsed.db", dir)
			return "ENDORSED_DATA_DIR=" + dir
		},
		"export into redis": func(t *testing.T) string {
			env := "REDIS_URL=" + testkit.StartRedis(t).URL
			expect(t, []string{env}, []string{"import", export}, 0, "imported")
			expect(t, []string{env}, []string{"import", export}, 0) // safe to repeat
			return env
		},
		"export into a file": func(t *testing.T) string {
			env := "ENDORSED_DATA_DIR=" + t.TempDir()
			expect(t, []string{env}, []string{"import", export}, 0)
			return env
		},
	} {
		t.Run(name, func(t *testing.T) {
			env := []string{prepare(t)}
			want, err := os.ReadFile(export)
			testkit.Must(t, err)
			if diff := cmp.Diff(sortedLines(string(want)), sortedLines(expect(t, env, words("export"), 0).Stdout)); diff != "" {
				t.Errorf("rows (-want +got):\n%s", diff)
			}
			expect(t, env, words("count fern.example"), 0, "2\n")
			expect(t, env, words("block"), 0, "did:web:spam.example")
			daemon := testkit.Serve(t, env, "--labeler", simnet.DID(0)).Ready()
			expectCount(t, daemon, "moss.example", 1)
			expectData(t, daemon, `{ orgHypercertsClaimActivity(authorLabels: ["standard"]) { totalCount } actorProfile(did: "`+river+`") { handle } }`,
				`{"orgHypercertsClaimActivity":{"totalCount":1},"actorProfile":{"handle":"river-trust.example"}}`)
		})
	}
}

func TestABrokenExportIsRefusedAndMovesNoCursor(t *testing.T) {
	whole, err := os.ReadFile(fixture(t, "export.jsonl"))
	testkit.Must(t, err)
	text := string(whole)
	importing := func(content string, code int, says string) string {
		path, env := filepath.Join(t.TempDir(), "export.jsonl"), []string{"ENDORSED_DATA_DIR=" + t.TempDir()}
		testkit.Must(t, os.WriteFile(path, []byte(content), 0o600))
		expect(t, env, []string{"import", path}, code, says)
		return expect(t, env, words("status"), 0).Stdout
	}
	for says, content := range map[string]string{
		"cut short":        text[:len(text)-20],
		"rows of":          strings.Replace(text, strings.SplitAfter(text, "\n")[3], "", 1),
		"upgrade endorsed": strings.Replace(text, `"endorsedExport":1`, `"endorsedExport":99`, 1),
		"row ":             strings.Replace(text, `"uri":"at://`, `"uri":"https://`, 1),
		"goes on after":    text + text,
		"not a file":       `{"did":"did:web:a.example"}`,
	} {
		if report := importing(content, 3, says); !strings.Contains(report, "none yet") {
			t.Errorf("%s moved the cursor:\n%s", says, report)
		}
	}
	if report := importing("\ufeff"+strings.ReplaceAll(text, "\n", "\r\n\r\n"), 0, "imported"); !strings.Contains(report, "1767259") {
		t.Errorf("a file saved by Windows lost its cursor:\n%s", report)
	}
}

func TestWriteFixture(t *testing.T) {
	if *writeFixture == "" {
		t.Skip("only with -write-fixture")
	}
	testkit.Must(t, os.Mkdir(*writeFixture, 0o750))
	redis, dir := testkit.StartRedis(t), t.TempDir()
	stream, err := os.ReadFile(example)
	testkit.Must(t, err)
	const later = 1_767_259_500_000_000
	n := nodetest.Join(t, redis, node.Config{})
	n.Feed(stream, simnet.Create(later, simnet.DID(1), "fund.at.endorse", "k", `{"uri":"fern.example"}`), simnet.Account(later+1, simnet.DID(1), "deactivated"))
	before, _ := n.Actor(river)
	n.MustCommit(
		record.Visit{Before: before, Identity: &record.Identity{Handle: "river-trust.example", PDS: "https://pds.example"},
			Sync: &record.Sync{Rev: syntax.TID(simnet.TID(later)), Digest: 1<<64 - 1}, Paid: record.OweRepo},
		record.Label{Src: syntax.DID(simnet.DID(0)), URI: river, Val: "standard", CTS: "2026-01-01T00:00:00Z", At: 1_767_225_600_000_000},
		record.Progress{Mark: record.Mark{Name: record.LabelCursor(syntax.DID(simnet.DID(0))), Value: 7}},
		record.Progress{Mark: record.Mark{Name: record.Seen(river), Value: later}},
		record.Block{DID: "did:web:spam.example", Blocked: true},
	)
	n.Stop()
	export, err := filepath.Abs(filepath.Join(*writeFixture, "export.jsonl"))
	testkit.Must(t, err)
	expect(t, nil, []string{"export", export, "--redis-url", redis.URL}, 0)
	expect(t, nil, []string{"import", export, "--data-dir", dir}, 0)
	redis.Stop()
	for _, path := range []string{filepath.Join(redis.Dir, "dump.rdb"), filepath.Join(dir, "endorsed.db")} {
		data, err := os.ReadFile(path)
		testkit.Must(t, err)
		var packed bytes.Buffer
		writer := gzip.NewWriter(&packed)
		_, _ = writer.Write(data)
		testkit.Must(t, writer.Close())
		testkit.Must(t, os.WriteFile(filepath.Join(*writeFixture, filepath.Base(path)+".gz"), packed.Bytes(), 0o600))
	}
}

func TestAnImportRestoresTheBlockOfAnAccountFoundAgain(t *testing.T) {
	lost, rebuilt := []string{"ENDORSED_DATA_DIR=" + t.TempDir()}, []string{"ENDORSED_DATA_DIR=" + t.TempDir()}
	backup := filepath.Join(t.TempDir(), "backup.jsonl")
	replayed(t, lost).Stop()
	expect(t, lost, []string{"block", river}, 0)
	expect(t, lost, []string{"export", backup}, 0)

	replayed(t, rebuilt).Stop()
	expect(t, rebuilt, []string{"import", backup}, 0)
	expect(t, rebuilt, words("block"), 0, river)
	expect(t, rebuilt, words("count fern.example"), 0, "1\n")
}
