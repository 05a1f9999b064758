package skip_test

import (
	"errors"
	"log/slog"
	"strings"
	"testing"

	"endorsed/internal/base/skip"
	"endorsed/internal/testing/testkit"
)

func TestEverySkipIsCountedAndTheLatestAreKept(t *testing.T) {
	var c skip.Counter
	testkit.Equal(t, "at first", c.Counts(), map[skip.Cause]int64{})
	for _, line := range []int{1, 2, 3, 4, 4} {
		c.Note("frame", slog.String("file", "/private/frames"), slog.Int("line", line))
	}
	c.Note("record", slog.Any("error", errors.New("its own words")), slog.String("uri", "at://a/b/c"))
	c.Note("stream", slog.Any("error", errors.New("a stranger's words")))
	c.Note("long", slog.Int("line", 1), slog.Any("error", errors.New("\xff"+strings.Repeat("é", 1000))))

	testkit.Equal(t, "counts", c.Counts(), map[skip.Cause]int64{"frame": 5, "record": 1, "stream": 1, "long": 1})
	testkit.Equal(t, "examples", c.Examples(), map[skip.Cause][]skip.Example{
		"frame":  {{Line: 4}, {Line: 3}, {Line: 2}},
		"record": {{URI: "at://a/b/c"}},
		"long":   {{Line: 1, Error: "\uFFFD" + strings.Repeat("é", 199)}},
	})
}
