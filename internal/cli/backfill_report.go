package cli

import (
	"bufio"
	"cmp"
	"fmt"
	"io"

	"endorsed/backfill"
)

func (s *jobSettings) printReport(w io.Writer, r backfill.Report) error {
	out, dry := bufio.NewWriter(w), s.job.DryRun || s.job.Verify
	if dry {
		for _, d := range r.Differences {
			fmt.Fprintf(out, "%-8s %s%s\n", printable(string(d.Kind)), printable(d.Subject), printable(detail(d)))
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
	case r.Repos == 0 && !s.job.Discover && !s.job.OnlyNamed() && s.didsFile == "":
		fmt.Fprintln(out, "no author is known yet; --discover finds them all")
	default:
		fmt.Fprintln(out, "no differences")
	}
	if changes := r.DifferenceCount - r.Added - r.Updated - r.Removed - r.Sets; changes > 0 {
		fmt.Fprintf(out, "changes of status, handle or PDS: %d\n", changes)
	}
	if r.Sets > 0 && dry {
		fmt.Fprintf(out, "public keys: %d to mend\n", r.Sets)
	} else if r.Sets > 0 {
		fmt.Fprintf(out, "public keys: %d mended\n", r.Sets)
	}
	return out.Flush()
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
	case backfill.Set, backfill.Key:
		return fmt.Sprintf(" (extra: %s; lacks: %s)", cmp.Or(d.Stored, "none"), cmp.Or(d.Found, "none"))
	}
	return fmt.Sprintf(" (held: %s; found: %s)", cmp.Or(d.Stored, "none"), cmp.Or(d.Found, "none"))
}
