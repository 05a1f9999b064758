package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"
	"golang.org/x/time/rate"

	"endorsed/backfill"
	"endorsed/internal/node"
)

func backfillVerb() *cobra.Command {
	var s jobSettings
	verb := s.verb(&cobra.Command{
		Use:   "backfill",
		Short: "Reconcile the index with people's PDSes",
		Long: `Add what is missing, update what is stale and remove what is gone, for every
known author and any others named. It is safe beside the daemon and beside
another run. After an interruption, run it again: finished repos are not listed
twice. It exits 1 if any repo failed.`,
		Example: `  endorsed backfill --discover
  endorsed backfill --did example.com --dids-file members.csv --dry-run
  endorsed backfill --follows-of example.com --json`,
	})
	verb.Flags().BoolVar(&s.job.DryRun, "dry-run", false, "print what would change, and write nothing")
	return verb
}

func verifyVerb() *cobra.Command {
	s := jobSettings{job: backfill.Job{Verify: true}}
	return s.verb(&cobra.Command{
		Use:   "verify",
		Short: "Compare the index and the public sets with the PDSes",
		Long: `List every repo afresh, print each difference and write nothing. It exits 1 on
a difference, or if a repo could not be read. A backfill repairs all that it finds.`,
		Example: "  endorsed verify --discover\n  endorsed verify --json",
	})
}

type jobSettings struct {
	node            nodeSettings
	network         networkSettings
	dids, followsOf []string
	didsFile        string
	job             backfill.Job
}

func (s *jobSettings) verb(verb *cobra.Command) *cobra.Command {
	f := verb.Flags()
	s.node.flags(f)
	s.network.flags(f)
	f.StringSliceVar(&s.dids, "did", nil, "also this `account`, a DID or a handle, listed even if it seems unchanged; repeatable")
	f.StringVar(&s.didsFile, "dids-file", "", "also the accounts in this `file`, plain text, CSV or JSON; - for standard input")
	f.StringSliceVar(&s.followsOf, "follows-of", nil, "also everyone whom this `account` follows on Bluesky; repeatable")
	f.BoolVar(&s.job.Discover, "discover", false, "also every author that the relay knows")
	asJSON := jsonFlag(verb)
	verb.Args = func(_ *cobra.Command, args []string) error {
		if len(args) > 0 {
			return usage("unexpected argument %q: name an account with --did, or a file with --dids-file", args[0])
		}
		return nil
	}
	verb.RunE = func(verb *cobra.Command, _ []string) error {
		report, err := s.run(verb.Context(), verb.InOrStdin())
		if err != nil {
			return err
		}
		if *asJSON {
			err = printJSON(verb.OutOrStdout(), report)
		} else {
			printReport(verb.OutOrStdout(), report, s.job)
		}
		if err == nil && (report.Failed > 0 || s.job.Verify && report.DifferenceCount > 0) {
			return errFinding
		}
		return err
	}
	return verb
}

func (s *jobSettings) run(ctx context.Context, stdin io.Reader) (report backfill.Report, err error) {
	client, errNetwork := s.network.client()
	if err := errors.Join(errNetwork, s.readActors(ctx, stdin)); err != nil {
		return report, err
	}
	if s.job.Discover && !client.HasRelay() {
		return report, usage("--discover needs a --relay-url")
	}
	if err := s.node.mustExist(); err != nil && (s.job.Verify || s.job.DryRun) {
		return report, err
	}
	step, end := progress()
	defer end()
	s.job.Progress, s.node.afresh = step, true
	err = s.node.run(ctx, func(ctx context.Context, n *node.Node) (err error) {
		report, err = s.network.runner(n, client).Run(ctx, s.job)
		return err
	})
	if ctx.Err() != nil && !s.job.Verify && !s.job.DryRun {
		err = fmt.Errorf("%w; run it again to resume", errInterrupted)
	}
	return report, err
}

func (s *jobSettings) readActors(ctx context.Context, stdin io.Reader) (err error) {
	s.job.Actors, err = backfill.ParseActors(tidy(s.dids))
	if err != nil {
		return usage("--did: %w", err)
	}
	s.job.FollowsOf, err = backfill.ParseActors(tidy(s.followsOf))
	if err != nil {
		return usage("--follows-of: %w", err)
	}
	if s.didsFile == "" {
		return nil
	}
	file, err := openInput(ctx, s.didsFile, stdin)
	if err != nil {
		return usage("--dids-file: %w", err)
	}
	defer file.Close()
	s.job.Roster, err = backfill.ReadActors(file)
	if err != nil {
		return usage("--dids-file %s: %w", s.didsFile, err)
	}
	if len(s.job.Roster) == 0 {
		slog.Warn("--dids-file names no account", "file", s.didsFile)
	}
	return nil
}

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

func printReport(out io.Writer, r backfill.Report, job backfill.Job) {
	dry := job.DryRun || job.Verify
	if dry {
		for _, d := range r.Differences {
			fmt.Fprintf(out, "%-8s %s%s\n", d.Kind, printable(d.Subject), printable(detail(d)))
		}
		printRest(out, r.DifferenceCount-len(r.Differences))
	}
	for _, f := range r.Failures {
		fmt.Fprintf(out, "failed   %s: %s\n", printable(f.Subject), printable(f.Cause))
	}
	printRest(out, r.Failed-len(r.Failures))
	fmt.Fprintf(out, "repos: %d changed, %d unchanged, %d unavailable, %d failed\n", r.Changed, r.Unchanged, r.Unavailable, r.Failed)
	switch {
	case r.DifferenceCount > 0 && dry:
		fmt.Fprintf(out, "records: %d to add, %d to update, %d to remove\n", r.Added, r.Updated, r.Removed)
	case r.DifferenceCount > 0:
		fmt.Fprintf(out, "records: %d added, %d updated, %d removed\n", r.Added, r.Updated, r.Removed)
	case r.Failed > 0:
		fmt.Fprintln(out, "no differences in what could be read")
	case r.Repos == 0 && !job.Discover:
		fmt.Fprintln(out, "no author is known yet; --discover finds them all")
	default:
		fmt.Fprintln(out, "no differences")
	}
	if changes := r.DifferenceCount - r.Added - r.Updated - r.Removed - r.Sets; changes > 0 {
		fmt.Fprintf(out, "changes of status, handle or PDS: %d\n", changes)
	}
	if r.Sets > 0 && dry {
		fmt.Fprintf(out, "public sets: %d to mend\n", r.Sets)
	} else if r.Sets > 0 {
		fmt.Fprintf(out, "public sets: %d mended\n", r.Sets)
	}
}

func printRest(out io.Writer, unlisted int) {
	if unlisted > 0 {
		fmt.Fprintf(out, "and %d more\n", unlisted)
	}
}

func detail(d backfill.Difference) string {
	switch d.Kind {
	case backfill.Missing, backfill.Gone:
		return ""
	case backfill.Set:
		return fmt.Sprintf(" (extra: %s; lacks: %s)", cmp.Or(d.Held, "none"), cmp.Or(d.Found, "none"))
	}
	return fmt.Sprintf(" (held: %s; found: %s)", cmp.Or(d.Held, "none"), cmp.Or(d.Found, "none"))
}
