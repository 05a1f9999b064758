package cli

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
	"golang.org/x/time/rate"
)

// progress draws a bar on a terminal until end, and logs a line now and then elsewhere.
func progress() (step func(done, total int), end func()) {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		sometimes := rate.Sometimes{Interval: 10 * time.Second}
		return func(done, total int) {
			sometimes.Do(func() { slog.Info("reading repos", "done", done, "of", total) })
		}, func() {}
	}
	logger := slog.Default()
	slog.SetDefault(slog.New(overBar{logger.Handler()}))
	fmt.Fprint(os.Stderr, "finding repos...")
	var bar *progressbar.ProgressBar
	step = func(done, total int) {
		if bar == nil {
			bar = progressbar.NewOptions(max(total, 1), progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription("reading repos"),
				progressbar.OptionShowCount(), progressbar.OptionFullWidth(), progressbar.OptionThrottle(100*time.Millisecond))
		}
		_ = bar.Set(done)
	}
	return step, func() {
		fmt.Fprint(os.Stderr, eraseLine)
		slog.SetDefault(logger)
	}
}

const eraseLine = "\r\x1b[K"

// overBar logs in the place of the bar, whose next step draws it again below.
type overBar struct{ slog.Handler }

func (h overBar) Handle(ctx context.Context, line slog.Record) error {
	fmt.Fprint(os.Stderr, eraseLine)
	return h.Handler.Handle(ctx, line)
}
