package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"
	"golang.org/x/time/rate"

	"endorsed/api"
	"endorsed/backfill"
	"endorsed/internal/node"
	"endorsed/internal/web/reply"
)

func backfillCommand() *cobra.Command {
	var b backfiller
	cmd := b.command(&cobra.Command{
		Use:   "backfill",
		Short: "Reconcile the index with people's PDSes",
		Long: `Add what is missing, update what is stale and remove what is gone, for every
known author. --did and --dids-file alone read only the repos that they name.
With --discover or --follows-of, they add to the known authors.

It is safe beside a daemon on Redis, and beside another run. If it is
interrupted, run it again to resume. For cron, hand the job to the daemon with
--url, which saves reading the whole store.`,
		Example: `  endorsed backfill --discover
  endorsed backfill --did example.com --dids-file members.csv --dry-run
  ENDORSED_ADMIN_TOKEN=secret endorsed backfill --url http://127.0.0.1:8080 --allow-failures 5%`,
	})
	cmd.Flags().BoolVar(&b.job.DryRun, "dry-run", false, "print what would change, and write nothing")
	return cmd
}

func verifyCommand() *cobra.Command {
	b := backfiller{job: backfill.Job{Verify: true}}
	return b.command(&cobra.Command{
		Use:   "verify",
		Short: "Compare the index and the public keys with the PDSes",
		Long: `Read every repo afresh, write nothing, and print each difference: a record that
is missing, stale or gone, an account's status, handle or pds, or a public set or
key. It exits 1 if there is one, and a backfill repairs them all.

It chooses repos as backfill does. With --url a running daemon compares its own
index, and the stored rows are not read.`,
		Example: "  endorsed verify --discover\n  endorsed verify --json",
	})
}

// A backfiller is the command backfill or verify.
type backfiller struct {
	*settings
	dids, followsOf []string
	didsFile        string
	allowed         failureLimit
	job             backfill.Job
}

func (b *backfiller) command(cmd *cobra.Command) *cobra.Command {
	cmd.Args = onlyFlags("name an account with --did, or a file with --dids-file")
	b.settings = newSettings(cmd, indexFlags, limitFlags, networkFlags, adminFlags)
	f := cmd.Flags()
	f.StringSliceVar(&b.dids, "did", nil, "read this `account`, a DID or a handle, even if it seems unchanged; repeatable")
	f.StringVar(&b.didsFile, "dids-file", "", "read the accounts in this `file`, or - for standard input: DIDs, handles, AT URIs or "+
		"bsky.app links, as text, JSON or CSV; under a header only the did or handle column counts; '# ' begins a comment")
	f.StringSliceVar(&b.followsOf, "follows-of", nil, "also everyone whom this `account` follows on Bluesky; repeatable")
	f.BoolVar(&b.job.Discover, "discover", false, "also every author that the relay knows")
	parsedVar(f, &b.allowed, parseFailureLimit, "allow-failures", "0",
		"exit 1 only if more repos fail than this `limit`, such as 3 or 5%; a failed discovery or follow list always counts")
	return reporting(cmd, b.run, b.printReport)
}

// A failureLimit says how many repos may fail in a run that succeeds.
type failureLimit struct {
	most    float64
	percent bool
}

var countOrPercentage = regexp.MustCompile(`^(\d+|\d*\.?\d+\s*%)$`)

func parseFailureLimit(text string) (failureLimit, error) {
	number, percent := strings.CutSuffix(text, "%")
	most, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if err != nil || !countOrPercentage.MatchString(text) || percent && most > 100 {
		return failureLimit{}, errors.New("must be a count of repos such as 3, or a percentage up to 100 such as 5% or 0.5%")
	}
	return failureLimit{most, percent}, nil
}

func (l failureLimit) covers(r backfill.Report) bool {
	failed := float64(r.Failed)
	if l.percent && r.Failed > 0 {
		// One division rounds as the parser did, so a share exactly at the limit passes.
		failed = 100 * failed / float64(r.Repos)
	}
	return failed <= l.most && !r.SearchFailed()
}

func (b *backfiller) run(ctx context.Context) (report backfill.Report, err error) {
	inDaemon, err := b.inDaemon()
	if err := errors.Join(err, b.readActors(ctx)); err != nil {
		return report, err
	}
	// An empty file must not start a job that names nobody, which is one over every known author.
	if b.didsFile != "" && len(b.job.Actors)+len(b.job.Roster)+len(b.job.FollowsOf) == 0 && !b.job.Discover {
		return report, nil
	}
	step, end := progress()
	defer end()
	b.job.Progress = step
	if inDaemon {
		report, err = b.runInDaemon(ctx)
	} else {
		report, err = b.runHere(ctx)
	}
	if err == nil && (!b.allowed.covers(report) || b.job.Verify && report.DifferenceCount > 0) {
		err = errFinding
	}
	return report, err
}

func (b *backfiller) readActors(ctx context.Context) (err error) {
	if b.job.Actors, err = backfill.ParseActors(tidy(b.dids)); err != nil {
		return usage("--did: %w", err)
	}
	if b.job.FollowsOf, err = backfill.ParseActors(tidy(b.followsOf)); err != nil {
		return usage("--follows-of: %w", err)
	}
	if b.didsFile == "" {
		return nil
	}
	file, err := openInput(ctx, b.didsFile)
	if err != nil {
		return usage("--dids-file: %w", err)
	}
	defer file.Close()
	if b.job.Roster, err = backfill.ReadActors(file); err != nil {
		return usage("--dids-file %s: %w", b.didsFile, err)
	}
	if len(b.job.Roster) == 0 {
		slog.Warn("--dids-file names no account", "file", b.didsFile)
	}
	return nil
}

func (b *backfiller) writes() bool { return !b.job.Verify && !b.job.DryRun }

func (b *backfiller) runHere(ctx context.Context) (report backfill.Report, err error) {
	client, _, err := b.connect()
	if err != nil {
		return report, err
	}
	if b.job.Discover && !client.HasRelay() {
		return report, usage("--discover needs a --relay-url")
	}
	config := node.Config{Afresh: true} // the index's files would hide damage to the store
	if b.writes() {
		config.Role = node.Writer
	} else if err := b.storeMustExist(); err != nil {
		return report, err
	}
	work := func(ctx context.Context, n *node.Node) (err error) {
		if b.job.Verify && b.redisURL != "" {
			if _, err := headOf(ctx, n.Store); err != nil {
				return err
			}
		}
		report, err = b.runner(n, client).Run(ctx, b.job)
		return err
	}
	if b.job.Verify {
		work = once("the comparison", work)
	}
	err = b.runNode(ctx, config, work)
	if ctx.Err() != nil && b.writes() {
		err = fmt.Errorf("%w; run it again to resume", errInterrupted)
	}
	return report, err
}

func (b *backfiller) runInDaemon(ctx context.Context) (report backfill.Report, err error) {
	body, err := json.Marshal(api.BackfillRequest{
		DIDs: texts(b.job.Actors), Roster: texts(b.job.Roster), FollowsOf: texts(b.job.FollowsOf),
		Discover: b.job.Discover, DryRun: b.job.DryRun, Verify: b.job.Verify,
	})
	if err != nil {
		return report, err
	}
	// Past its limit, the daemon may hang up before its 413 is read.
	if len(body) > reply.MaxBodyBytes {
		return report, usage("the accounts take %d bytes, and a daemon takes %d MiB in one job: split --dids-file over several runs", len(body), reply.MaxBodyBytes>>20)
	}
	err = b.callAdmin(ctx, adminCall{http.MethodPost, "/admin/backfill", body, api.LinesType, func(lines io.Reader) (err error) {
		report, err = b.awaitReport(jsontext.NewDecoder(lines))
		if err != nil && ctx.Err() != nil {
			return fmt.Errorf("%w; the job goes on in the daemon", errInterrupted)
		}
		return err
	}})
	return report, err
}

func (b *backfiller) awaitReport(lines *jsontext.Decoder) (backfill.Report, error) {
	for {
		var line api.BackfillLine
		if err := json.UnmarshalDecode(lines, &line); err != nil {
			return backfill.Report{}, fmt.Errorf("the daemon's answer was cut short, and the job may go on there: %s", b.quote(err.Error()))
		}
		if line.Progress != nil {
			b.job.Progress(line.Progress.Done, line.Progress.Total)
		}
		switch {
		case line.Report != nil:
			return *line.Report, nil
		case line.Error != "":
			return backfill.Report{}, fmt.Errorf("the job ended early: %s", b.quote(line.Error))
		case time.Duration(line.Waiting.Seconds)*time.Second > patience:
			return backfill.Report{}, fmt.Errorf("gave up, as the daemon has waited for its store for over %s; the job goes on there: %s",
				patience, b.quote(line.Waiting.Reason))
		}
	}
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

// overBar logs over the bar, whose next step draws it again below.
type overBar struct{ slog.Handler }

func (h overBar) Handle(ctx context.Context, line slog.Record) error {
	fmt.Fprint(os.Stderr, eraseLine)
	return h.Handler.Handle(ctx, line)
}

func (b *backfiller) printReport(out io.Writer, r backfill.Report) {
	printRest := func(count int) {
		if count > 0 {
			fmt.Fprintf(out, "and %d more\n", count)
		}
	}
	records, keys := "records: %d added, %d updated, %d removed\n", "public keys: %d repaired\n"
	if !b.writes() {
		records, keys = "records: %d to add, %d to update, %d to remove\n", "public keys: %d to repair\n"
		for _, d := range r.Differences {
			fmt.Fprintf(out, "%-8s %s%s\n", printable(string(d.Kind)), printable(d.Subject), printable(detail(d)))
		}
		printRest(r.DifferenceCount - len(r.Differences))
	}
	for _, f := range r.Failures {
		fmt.Fprintf(out, "failed   %s: %s\n", printable(f.Subject), printable(f.Cause))
	}
	printRest(r.Failed - len(r.Failures))
	fmt.Fprintf(out, "repos: %d changed, %d unchanged, %d unavailable, %d failed\n", r.Changed, r.Unchanged, r.Unavailable, r.Failed)
	switch {
	case r.DifferenceCount > 0:
		fmt.Fprintf(out, records, r.Added, r.Updated, r.Removed)
	case r.Failed > 0:
		fmt.Fprintln(out, "no differences in what could be read")
	case r.Repos == 0 && !b.job.Discover && !b.job.OnlyNamed() && b.didsFile == "":
		fmt.Fprintln(out, "no author is known yet; --discover finds them all")
	default:
		fmt.Fprintln(out, "no differences")
	}
	if changes := r.DifferenceCount - r.Added - r.Updated - r.Removed - r.Sets; changes > 0 {
		fmt.Fprintf(out, "changes of status, handle or PDS: %d\n", changes)
	}
	if r.Sets > 0 {
		fmt.Fprintf(out, keys, r.Sets)
	}
}

func detail(d backfill.Difference) string {
	switch d.Kind {
	case backfill.Missing, backfill.Gone:
		return ""
	case backfill.Set, backfill.Key:
		return fmt.Sprintf(" (extra: %s; lacks: %s)", cmp.Or(d.Stored, "none"), cmp.Or(d.Found, "none"))
	}
	return fmt.Sprintf(" (stored: %s; found: %s)", cmp.Or(d.Stored, "none"), cmp.Or(d.Found, "none"))
}
