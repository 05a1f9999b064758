package cli

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"endorsed/collector"
	"endorsed/internal/app"
	"endorsed/internal/index"
	"endorsed/internal/node"
	"endorsed/internal/web/status"
)

func statusVerb() *cobra.Command {
	var c clientSettings
	verb := &cobra.Command{
		Use:     "status",
		Short:   "Print the cursor, lag, and the state of the stream and the store",
		Long:    "Print a running daemon's state. Where none is found, print what the store holds.",
		Example: "  endorsed status\n  endorsed status --url https://endorsed.example --json",
		Args:    cobra.NoArgs,
	}
	c.flags(verb.Flags())
	return reporting(verb, c.status, printStatus)
}

// status gives the daemon's report or else the store's, which has no start time.
func (c *clientSettings) status(verb *cobra.Command) (status.Report, error) {
	daemon, report, err := c.daemon(verb.Context(), verb.Flags())
	if err != nil || daemon != "" {
		return report, err
	}
	err = c.run(verb.Context(), func(_ context.Context, n *node.Node) error {
		report = status.Report{
			Health: status.Of(n, collector.Status{State: status.Off}, status.Repairs{}), Version: version(), StoreID: c.id(),
			Apps: app.Names(c.selected.Apps), Records: index.Read(n.Index, (*index.Snapshot).Counts),
		}
		return nil
	})
	return report, err
}

func printStatus(out io.Writer, r status.Report) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	row := func(name string, parts ...string) {
		fmt.Fprintf(table, "%s\t%s\n", name, printable(strings.Join(tidy(parts), ", ")))
	}
	if r.Started.IsZero() {
		row("daemon", "none found here; this is what the store holds")
	} else {
		row("daemon", r.Status, "version "+r.Version, "up "+time.Since(r.Started).Round(time.Second).String())
		row("apps", r.Apps...)
		row("stream", string(r.Stream.State), r.Stream.Host, trouble(r.Stream))
	}
	row("complete", append([]string{strconv.FormatBool(r.Complete)}, r.Incomplete...)...)
	row("repos", fmt.Sprintf("%d known, %d unread, %d unavailable", r.Total, r.Unread, r.Unavailable))
	row("store", r.Store.State, r.Store.Reason, fmt.Sprintf("%d commands this month", r.Store.CommandsThisMonth))
	row("bytes", megabytes(r.Store.SizeBytes)+" stored", megabytes(r.Store.BytesThisMonth)+" of traffic this month")
	if r.LagSeconds == nil {
		row("cursor", "none yet")
	} else {
		row("cursor", fmt.Sprint(r.Cursor), time.UnixMicro(r.Cursor).UTC().Format(time.RFC3339))
		row("lag", (time.Duration(*r.LagSeconds) * time.Second).String())
	}
	if b := r.Backfill; b != nil {
		row("backfill", fmt.Sprintf("%d owed, %d done, %d failed", b.Pending, b.Done, b.Failed), b.LastError)
	}
	for _, did := range slices.Sorted(maps.Keys(r.Labelers)) {
		labeler := r.Labelers[did]
		row("labeler", string(did), string(labeler.State), labeler.Note, trouble(labeler))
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
	return table.Flush()
}

func megabytes(bytes int64) string { return fmt.Sprintf("%.1f MB", float64(bytes)/1e6) }

func trouble(s collector.Status) string {
	if s.State == collector.Connected {
		return s.Fault
	}
	return s.LastError
}
