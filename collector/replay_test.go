package collector

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"endorsed/internal/base/skip"
	"endorsed/internal/record"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
	"endorsed/normalize"
)

func replayOf(t *testing.T, sink Sink, text string) *Replay {
	path := filepath.Join(t.TempDir(), "events.jsonl")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return &Replay{Path: path, Sink: sink, Skips: &skip.Counter{}}
}

func TestReplayReadsFilesAsPeopleSaveThem(t *testing.T) {
	const body = `{"uri":"café.example"}`
	a, b := string(simnet.Create(noon, someDID, endorse, "a", body)), string(endorsement(noon+1, "b"))
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(a + "\r\n" + b + "\r\n")
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"plain":           a + "\n" + b + "\n",
		"no last newline": a + "\n" + b,
		"CR alone":        a + "\r" + b + "\r",
		"mixed line ends": "\r" + a + "\r" + b + "\r\r\n\n",
		"blank lines":     "\n" + a + "\r\n \t\r\n" + b + "\n\n",
		"byte order mark": "\ufeff" + a + "\n" + b,
		"UTF-16":          utf16,
		"longest line":    a + strings.Repeat(" ", maxFrame-len(a)) + "\r\n" + b,
	} {
		t.Run(name, func(t *testing.T) {
			sink := sinkAt(record.Meta{Name: record.Cursor, Value: recently})
			replay := replayOf(t, sink, text)
			if err := replay.Run(t.Context()); err != nil {
				t.Fatal(err)
			}
			equal(t, "records", []string{"a", "b"}, sink.rkeys())
			equal(t, "body", body, taken[record.Write](sink)[0].Body)
			equal(t, "skips", 0, len(replay.Skips.Counts()))
			equal(t, "commits", 1, sink.commits)
			status := replay.Status()
			equal(t, "status", Status{State: Done, Cursor: noon + 1, Events: 2, LastFrame: status.LastFrame}, status)
		})
	}
}

func TestReplaySkipsBadLines(t *testing.T) {
	sink := sinkAt()
	replay := replayOf(t, sink, strings.Join([]string{
		"{", strings.Repeat("x", 2*maxFrame+10), string(endorsement(noon, "a")), "{}", strings.Repeat("x", maxFrame+2),
	}, "\n"))
	if err := replay.Run(t.Context()); err != nil {
		t.Fatal(err)
	}
	equal(t, "records", []string{"a"}, sink.rkeys())
	equal(t, "skips", map[skip.Cause]int64{malformedFrame: 1, oversizedFrame: 2, invalidEvent: 1}, replay.Skips.Counts())
}

func TestReplayExplainsAUselessFile(t *testing.T) {
	for want, replay := range map[string]*Replay{
		"no valid event; line 2: not an event": replayOf(t, sinkAt(), "\ndid,subject\n{}\n"),
		"no valid event; line 3: not an event": replayOf(t, sinkAt(), "\r\n\rdid,subject\r"),
		"no valid event; line 1: longer than":  replayOf(t, sinkAt(), strings.Repeat(createFrame+"\r", maxFrame/len(createFrame)+1)),
		"absent.jsonl: no such file":           {Path: filepath.Join(t.TempDir(), "absent.jsonl")},
		"is a directory":                       {Path: t.TempDir()},
	} {
		if err := replay.Run(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if err := replayOf(t, sinkAt(), "\n").Run(t.Context()); err != nil {
		t.Errorf("an empty file: %v", err)
	}
}

func TestExampleStream(t *testing.T) {
	replay := &Replay{Path: filepath.Join(testkit.Root(), "examples", "stream.jsonl"), Sink: sinkAt(), Skips: &skip.Counter{}}
	if err := replay.Run(t.Context()); err != nil {
		t.Fatal(err)
	}
	equal(t, "skips", 0, len(replay.Skips.Counts()))
	text, err := os.ReadFile(replay.Path)
	if err != nil {
		t.Fatal(err)
	}
	var model simnet.Model
	model.Apply(slices.Collect(bytes.Lines(text))...)
	equal(t, "endorsements", map[string][]string{
		"fern.example": {"did:web:river-trust.example", "did:web:seed-library.example"},
		"moss.example": {"did:web:tool-shed.example"},
	}, model.Endorsements(normalize.Subject))
}
