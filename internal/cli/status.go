package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"endorsed/collector"
	"endorsed/internal/app"
	"endorsed/internal/apps/atfund"
	"endorsed/internal/index"
	"endorsed/internal/node"
	"endorsed/internal/web/status"
	"endorsed/normalize"
	"endorsed/store"
)

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "Print the cursor, lag, and the state of the stream and the store",
		Long:    "Print a running daemon's state. Where none is found, print what the store holds.",
		Example: "  endorsed status\n  endorsed status --url https://endorsed.example --json",
		Args:    noArguments,
	}
	return reporting(cmd, newSettings(cmd, indexFlags, lookUpFlags).status, printStatus)
}

// status gives the daemon's report or else the store's, which has no start time.
func (s *settings) status(ctx context.Context) (*status.Report, error) {
	report, err := s.findDaemon(ctx)
	if err != nil || report != nil {
		return report, err
	}
	err = s.runNode(ctx, node.Config{}, func(_ context.Context, n *node.Node) error {
		report = &status.Report{
			Health: status.Of(n, collector.Status{State: status.Off}, status.Repairs{}), Version: version(), StoreID: s.storeID(),
			Apps: app.Names(s.selected.Apps), Records: index.Read(n.Index, (*index.Snapshot).Counts),
		}
		return nil
	})
	return report, err
}

// printStatus leaves out the rows and parts that do not apply.
func printStatus(out io.Writer, r *status.Report) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	defer table.Flush()
	row := func(name string, parts ...string) {
		fmt.Fprintf(table, "%s\t%s\n", name, printable(strings.Join(tidy(parts), ", ")))
	}
	if r.Started.IsZero() {
		row("daemon", "none found here; this is what the store holds")
	} else {
		row("daemon", r.Status, "version "+r.Version, "up "+time.Since(r.Started).Round(time.Second).String())
		row("apps", cmp.Or(strings.Join(r.Apps, ", "), app.None))
		row("stream", string(r.Stream.State), r.Stream.Host, sourceFault(r.Stream))
	}
	row("complete", append([]string{strconv.FormatBool(r.Complete)}, r.Incomplete...)...)
	// A replay has no lag, and reads no repo unless it is asked to.
	replay := r.Stream.State == collector.Replaying || r.Stream.State == collector.Done
	if b := r.Backfill; replay && (b == nil || !b.Running && b.Done+b.Failed == 0) {
		row("repos", fmt.Sprint(r.Total, " known"))
	} else {
		row("repos", fmt.Sprintf("%d known, %d unread, %d unavailable", r.Total, r.Unread, r.Unavailable))
		if b != nil {
			row("backfill", fmt.Sprintf("%d pending, %d done, %d failed", b.Pending, b.Done, b.Failed), b.LastError)
		}
	}
	if stored := megabytes(r.Store.SizeBytes) + " stored"; r.Store.Commands == 0 { // a file, or a Redis that has never answered
		row("store", r.Store.State, r.Store.Reason)
		row("bytes", stored)
	} else {
		row("store", r.Store.State, r.Store.Reason, fmt.Sprintf("%d commands this month", r.Store.CommandsThisMonth))
		row("bytes", stored, megabytes(r.Store.BytesThisMonth)+" of traffic this month")
	}
	if r.Store.Note != "" {
		row("note", r.Store.Note)
	}
	if r.Cursor == 0 {
		row("cursor", "none yet")
	} else {
		row("cursor", fmt.Sprint(r.Cursor), time.UnixMicro(r.Cursor).UTC().Format(time.RFC3339))
	}
	if r.LagSeconds != nil && !replay {
		row("lag", (time.Duration(*r.LagSeconds) * time.Second).String())
	}
	for _, did := range slices.Sorted(maps.Keys(r.Labelers)) {
		labeler := r.Labelers[did]
		row("labeler", string(did), string(labeler.State), labeler.Note, sourceFault(labeler))
	}
	for _, nsid := range slices.Sorted(maps.Keys(r.Records)) {
		if count := r.Records[nsid]; count > 0 {
			row("records", fmt.Sprintf("%d %s", count, nsid))
		}
	}
	for _, nsid := range r.Unfollowed {
		row("unfollowed", string(nsid))
	}
	for _, cause := range slices.Sorted(maps.Keys(r.Skipped)) {
		row("skipped", fmt.Sprintf("%d %s", r.Skipped[cause], cause))
	}
}

func megabytes(bytes int64) string { return fmt.Sprintf("%.1f MB", float64(bytes)/1e6) }

func sourceFault(source collector.Status) string {
	if source.State == collector.Connected {
		return source.Fault
	}
	return source.LastError
}

func countCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "count SUBJECT",
		Short:   "Print how many accounts endorse a subject",
		Long:    "Print how many accounts endorse a DID, a hostname or a URL's host on at.fund.\nIt asks a running daemon, or else reads the store.",
		Example: "  endorsed count example.com\n  endorsed count https://Example.com/about --json",
		Args:    cobra.ExactArgs(1),
	}
	s := newSettings(cmd, indexFlags, lookUpFlags)
	return reporting(cmd, s.count, func(w io.Writer, r countReport) { fmt.Fprintln(w, r.Count) })
}

type countReport struct {
	Subject string `json:"subject"`
	Count   int    `json:"count"`
}

var errNoCounts = usage("counts need %s among --apps, and among those of the store's daemon", atfund.Name)

func (s *settings) count(ctx context.Context) (report countReport, err error) {
	typed := s.flags.Arg(0)
	subject, err := atfund.CheckSubject(typed)
	if err != nil {
		return report, usage("subject %q: %w", typed, err)
	}
	switch running, err := s.findDaemon(ctx); {
	case err != nil:
		return report, err
	case running != nil && !slices.Contains(running.Apps, atfund.Name):
		return report, usage("the daemon at %s runs without the %s app, so it has no counts", s.url, atfund.Name)
	case running != nil:
		return getJSON[countReport](ctx, s.url+"/endorsements?limit=1&subject="+url.QueryEscape(typed))
	case s.redisURL != "":
		return s.countInRedis(ctx, subject)
	}
	err = s.runNode(ctx, node.Config{}, func(_ context.Context, n *node.Node) (err error) {
		if !slices.Contains(n.Index.Catalog.Choice.Apps, atfund.Name) {
			return errNoCounts
		}
		snapshot := n.Index.Acquire()
		defer snapshot.Release()
		report, err = countSubject(subject, func(key string) (int, error) { return atfund.Count(snapshot, key), nil })
		return err
	})
	return report, err
}

// countInRedis reads a public key, which spares it the load of the whole store.
func (s *settings) countInRedis(ctx context.Context, subject string) (report countReport, err error) {
	if err := s.selectApps(); err != nil {
		return report, err
	}
	chosen := slices.ContainsFunc([]string{"apps", "lexicons", "collections", "known-only", "semble-prefix"}, s.flags.Changed)
	err = s.withStore(ctx, func(opened *store.Store) error {
		stored, err := s.storedChoice(ctx, opened)
		if err == nil && stored != nil && chosen { // otherwise no lexicon is needed
			err = s.adopt(*stored)
		}
		if err != nil {
			return err
		}
		if !slices.Contains(cmp.Or(stored, &s.selected.Catalog.Choice).Apps, atfund.Name) {
			return errNoCounts
		}
		report, err = countSubject(subject, func(key string) (int, error) { return opened.Count(ctx, atfund.EndorserKey(key)) })
		return err
	})
	return report, err
}

// countSubject lets a key that is in use stand for itself, as the routes do.
func countSubject(text string, size func(key string) (int, error)) (countReport, error) {
	count, err := size(text)
	key, refused := normalize.Subject(text)
	if err != nil || count > 0 || refused != nil || key == text {
		return countReport{Subject: text, Count: count}, err
	}
	count, err = size(key)
	return countReport{Subject: key, Count: count}, err
}
