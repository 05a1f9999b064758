package normalize

import (
	"testing"
	"time"
)

func TestTime(t *testing.T) {
	noon := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC).UnixMicro()
	for text, want := range map[string]int64{
		"2026-03-01T12:00:00Z":                      noon,
		"2026-03-01T12:00:00.123Z":                  noon + 123_000,
		"2026-03-01T12:00:00.12345678901234567890Z": noon + 123_456,
		"2026-03-01T17:30:00+05:30":                 noon,
		"2026-03-01T12:00:00-00:00":                 noon,
		"2026-03-01T12:00:00+0000":                  noon,
		"2026-03-01T12:00:00":                       noon,
		"2026-03-01T12:00:00.5":                     noon + 500_000,
		"1969-12-31T23:59:59Z":                      -1_000_000,
	} {
		if got, ok := Time(text); !ok || got != want {
			t.Errorf("Time(%q) = %d, %t; want %d", text, got, ok, want)
		}
	}
	for _, text := range []string{
		"", "soon", "1772366400", "2026-03-01", "2026-02-30T12:00:00Z", "2026-03-01T1:00:00Z", "2026-03-01 12:00:00Z",
		// Go reads these, and a client in JavaScript cannot.
		"2026-03-01T12:00:00,5Z", "2026-03-01T12:00:00,5", "2026-03-01T12:00:00+24:00", "2026-03-01T12:00:00+00:60", "0000-01-01T00:00:00+01:00",
	} {
		if got, ok := Time(text); ok {
			t.Errorf("Time(%q) = %d; want a refusal", text, got)
		}
	}
}

func BenchmarkTime(b *testing.B) {
	for b.Loop() {
		Time("2026-03-01T12:00:00.123Z")
	}
}
