package cli

import (
	"bytes"
	"compress/gzip"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/tidwall/gjson"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/simnet/pdsnet"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/web/status"
)

// Each folder of testdata has one store three times: as a Redis snapshot, an embedded file and an export.
// Every later release must open them, so they are never written again. format1 is from before the first
// release, and has a time at which notifications were read. TestWriteFixture wrote the others, with the binary of the commit that they are named for.
var (
	writeFixture  = flag.String("write-fixture", "", "write a store to this new `directory`")
	fixtureBinary = flag.String("fixture-binary", "", "the `build` of endorsed that writes it")
	fixtureFlags  = flag.String("fixture-flags", "", "further `flags` for that")
)

const river = "did:web:river-trust.example"

func fixture(t *testing.T, names ...string) string {
	path, err := filepath.Abs(filepath.Join(append([]string{"testdata"}, names...)...))
	testkit.Must(t, err)
	return path
}

func unpack(t *testing.T, folder, name, dir string) {
	packed, err := os.Open(fixture(t, folder, name+".gz"))
	testkit.Must(t, err)
	defer packed.Close()
	reader, err := gzip.NewReader(packed)
	testkit.Must(t, err)
	data, err := io.ReadAll(reader)
	testkit.Must(t, err)
	testkit.Must(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
}

// lasting returns what an export has of users' data: all but the queue and the store's notes on itself.
func lasting(export string) (lines []string) {
	for line := range strings.Lines(export) {
		name := gjson.Get(line, "mark.name").Str
		switch {
		case strings.HasPrefix(line, `{"actor"`):
			lines = append(lines, gjson.Get(line, "actor.[did,handle,pds,status,statusStamp,blocked,erased,sync,since]").Raw)
		case strings.HasPrefix(line, `{"record"`), strings.HasPrefix(line, `{"label"`),
			name == "cursor", name == "began", strings.HasPrefix(name, "seen "), strings.HasPrefix(name, "labeler "):
			lines = append(lines, line)
		}
	}
	slices.Sort(lines)
	return lines
}

// eachForm runs a test on every way to open a fixture, with the environment that names its store.
func eachForm(t *testing.T, folder string, importFlags []string, test func(t *testing.T, env []string)) {
	export := fixture(t, folder, "export.jsonl")
	importing := func(t *testing.T, env string) string {
		for range 2 { // it is safe to repeat
			expect(t, []string{env}, append([]string{"import", export}, importFlags...), 0, "imported")
		}
		return env
	}
	for name, prepare := range map[string]func(*testing.T) string{
		"redis snapshot": func(t *testing.T) string {
			redis := testkit.StartRedis(t)
			redis.Kill()
			unpack(t, folder, "dump.rdb", redis.Dir)
			redis.Start()
			return "REDIS_URL=" + redis.URL
		},
		"embedded file": func(t *testing.T) string {
			dir := t.TempDir()
			unpack(t, folder, "endorsed.db", dir)
			return "ENDORSED_DATA_DIR=" + dir
		},
		"export into redis":  func(t *testing.T) string { return importing(t, "REDIS_URL="+testkit.StartRedis(t).URL) },
		"export into a file": func(t *testing.T) string { return importing(t, "ENDORSED_DATA_DIR="+t.TempDir()) },
	} {
		t.Run(folder+"/"+name, func(t *testing.T) {
			t.Parallel()
			env := []string{prepare(t)}
			want, err := os.ReadFile(export)
			testkit.Must(t, err)
			isWhole := func() {
				t.Helper()
				testkit.Equal(t, "rows", lasting(expect(t, env, words("export"), 0).Stdout), lasting(string(want)))
			}
			isWhole()
			expect(t, env, append(words("block"), importFlags...), 0, "did:web:spam.example")
			if !strings.HasPrefix(name, "export") { // what only reads leaves it to a daemon that may still be running
				expect(t, env, words("doctor"), 0, "will be migrated to format 2")
			}
			expect(t, env, append(words("unblock "+simnet.DID(77)), importFlags...), 0)
			expect(t, env, words("doctor"), 0, "can be read as format 2")
			want = fmt.Appendln(want, gjson.Get(expect(t, env, words("export"), 0).Stdout, `..#(actor.did=="`+simnet.DID(77)+`")`).Raw)
			isWhole()
			test(t, env)
		})
	}
}

func TestFormat1OpensWhole(t *testing.T) {
	eachForm(t, "format1", nil, func(t *testing.T, env []string) {
		expect(t, env, words("count fern.example"), 0, "2\n")
		daemon := testkit.Serve(t, env, "--labeler", simnet.DID(0)).Ready()
		expectCount(t, daemon, "moss.example", 1)
		expectData(t, daemon, `{ orgHypercertsClaimActivity(authorLabels: ["standard"]) { totalCount } actorProfile(did: "`+river+`") { handle } }`,
			`{"orgHypercertsClaimActivity":{"totalCount":1},"actorProfile":{"handle":"river-trust.example"}}`)
	})
}

func TestTheStoresOfEachReleaseOpenWhole(t *testing.T) {
	lexicons := []string{"--lexicons", lexiconFolder(t, "lexicons", "com.example.note")}
	for release, apps := range map[string]string{"f206b93": "atfund,bsky,certified,semble", "69da684": "atfund,bsky"} {
		flags := append([]string{"--apps", apps}, lexicons...)
		eachForm(t, release, flags, func(t *testing.T, env []string) {
			expect(t, env, append(words("count fern.example"), lexicons...), 0, "2\n")
			daemon := testkit.Serve(t, env, append(flags, "--labeler", simnet.DID(99))...).Ready()
			expectTotals(t, daemon, 2, "fundAtGraphEndorse", "comExampleNote")
			expectTotals(t, daemon, 1, `fundAtGraphEndorse(labels: ["standard"])`)
			var health status.Health
			testkit.Must(t, daemon.Get("/health", &health))
			testkit.Equal(t, "complete, which it must earn again", health.Complete, false)
			daemon.Stop()
			if log := daemon.Log(); strings.Contains(log, "lost rows") || strings.Contains(log, "left out") {
				t.Errorf("the log has:\n%s", log)
			}
		})
	}
}

func TestTheCatalogOfAnOlderStoreIsItsDaemons(t *testing.T) {
	t.Parallel()
	dir, lexicons := t.TempDir(), lexiconFolder(t, "lexicons", "com.example.note")
	unpack(t, "69da684", "endorsed.db", dir)
	env := []string{"ENDORSED_DATA_DIR=" + dir}
	for range 2 { // before the migration, and after it
		expect(t, env, words("block --apps semble "+simnet.DID(1)), 2, "--apps atfund,bsky and com.example.note,")
		expect(t, env, words("block --lexicons "+lexicons+" "+simnet.DID(1)), 0)
	}
}

func TestABrokenExportIsRefusedAndMovesNoCursor(t *testing.T) {
	whole, err := os.ReadFile(fixture(t, "format1", "export.jsonl"))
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

// The store has an author who was read, one whose PDS is dead, one who is taken down and one who is blocked.
func TestWriteFixture(t *testing.T) {
	if *writeFixture == "" {
		t.Skip("only with -write-fixture")
	}
	s, dir := newSite(t), t.TempDir()
	testkit.Must(t, os.Mkdir(*writeFixture, 0o750))
	export, err := filepath.Abs(filepath.Join(*writeFixture, "export.jsonl"))
	testkit.Must(t, err)
	flags := append(words(*fixtureFlags), "--lexicons", lexiconFolder(t, "lexicons", "com.example.note"))
	run := func(env []string, args ...string) {
		cmd := testkit.Command(t.Context(), t, env, args...)
		cmd.Path = *fixtureBinary
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
	}
	labeler, dead := declaredLabeler(t, s.Net), s.NewPDS()
	dead.Intercept(pdsnet.Reply("", 404, ""))
	read, unread, hidden := s.author("alder"), s.author("birch"), s.author("cedar")
	unread.MoveTo(dead)
	hidden.SetRelayStatus("takendown")
	hidden.SetStatus("takendown")
	for _, a := range []*pdsnet.Account{read, unread, hidden} {
		s.publish(a.Put("com.example.note", "k", `{"text":"Ferns"}`))
	}
	s.stream.Append(simnet.Account(s.tick(), string(hidden.DID), "takendown"))
	seq := labeler.Emit(simnet.Label{URI: "at://" + string(read.DID) + "/" + endorsements + "/k", Val: "standard"})
	daemon := testkit.ServeBinary(t, *fixtureBinary, s.env, slices.Concat(flags, s.Flags(), words("--auto-backfill --labeler "+labeler.DID+" --jetstream-url "+s.stream.URL))...).Ready()
	s.settle(daemon)
	s.await(daemon, func(r status.Report) bool {
		return r.Backfill.Done >= 2 && r.Backfill.Failed >= 3 && r.Labelers[syntax.DID(labeler.DID)].Cursor == seq
	})
	daemon.Stop()
	run(s.env, append(words("block did:web:spam.example"), flags...)...)
	run(s.env, "export", export)
	run(nil, append([]string{"import", export, "--data-dir", dir}, flags...)...)
	s.redis.Stop()
	for _, path := range []string{filepath.Join(s.redis.Dir, "dump.rdb"), filepath.Join(dir, "endorsed.db")} {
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
