package cli

import (
	"io"
	"testing"

	"endorsed/backfill"
	"endorsed/internal/testing/testkit"
)

func TestPrintableQuotesOnlyWhatCouldSteerATerminal(t *testing.T) {
	for text, want := range map[string]string{`café "a"`: `café "a"`, "\x1b[2J": `"\x1b[2J"`, "\x9b2J": `"\x9b2J"`} {
		testkit.Equal(t, "the text", printable(text), want)
	}
}

func TestAReportThatCannotBeWrittenIsAnError(t *testing.T) {
	reader, out := io.Pipe()
	reader.Close()
	if err := new(jobSettings).printReport(out, backfill.Report{}); err == nil {
		t.Error("the report was lost in silence")
	}
}
