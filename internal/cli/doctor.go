package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
)

const checkTimeout = 15 * time.Second

type diagnosis struct {
	OK     bool      `json:"ok"`
	Checks []finding `json:"checks"`
}

// A finding is the result of one check.
type finding struct {
	Check string `json:"check"`
	OK    bool   `json:"ok"`
	// Warning marks what is in doubt, or works now and will not or will cost money.
	Warning bool `json:"warning,omitzero"`
	// Detail is what was seen, and Mend what to do about a failure or a warning.
	Detail string `json:"detail"`
	Mend   string `json:"mend,omitzero"`
}

// judge gives a finding that says fine, or else the error and how to mend it.
func judge(check string, err error, fine, mend string) finding {
	if err != nil {
		return finding{Check: check, Detail: err.Error(), Mend: mend}
	}
	return finding{Check: check, OK: true, Detail: fine}
}

// warn gives a finding that fails nothing.
func warn(check string, err error, mend string) finding {
	return finding{Check: check, OK: true, Warning: true, Detail: err.Error(), Mend: mend}
}

// An examination looks at one dependency.
type examination func(context.Context) []finding

func doctorVerb() *cobra.Command {
	var s doctorSettings
	verb := &cobra.Command{
		Use:   "doctor",
		Short: "Check every dependency, and say how to mend each failure",
		Long: `Check the store, each Jetstream host or the firehose, Slingshot, PLC, the relay
and each labeler, with the settings that serve would use. It stores nothing. It
warns if Redis's commands, traffic or size will pass Upstash's free tier.`,
		Example: "  endorsed doctor\n  REDIS_URL=rediss://default:PASSWORD@host:6379 endorsed doctor --json",
		Args:    cobra.NoArgs,
	}
	s.storeSettings.flags(verb.Flags())
	s.catalogSettings.flags(verb.Flags())
	s.network.flags(verb.Flags())
	s.streams.flags(verb.Flags())
	return reporting(verb, s.examine, printFindings)
}

// examine runs all examinations at once, so that dead hosts cost one timeout between them.
func (d *doctorSettings) examine(verb *cobra.Command) (diagnosis, error) {
	examinations, err := d.examinations(verb.Flags())
	if err != nil {
		return diagnosis{}, err
	}
	ctx, cancel := context.WithTimeoutCause(verb.Context(), checkTimeout, fmt.Errorf("no answer in %s", checkTimeout))
	defer cancel()
	findings := make([][]finding, len(examinations))
	var group sync.WaitGroup
	for i, run := range examinations {
		group.Go(func() { findings[i] = run(ctx) })
	}
	group.Wait()
	checks := slices.Concat(findings...)
	if slices.ContainsFunc(checks, func(f finding) bool { return !f.OK }) {
		return diagnosis{Checks: checks}, errFinding
	}
	return diagnosis{OK: true, Checks: checks}, nil
}

func printFindings(out io.Writer, d diagnosis) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, f := range d.Checks {
		verdict := "ok"
		switch {
		case !f.OK:
			verdict = "FAIL"
		case f.Warning:
			verdict = "warn"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", verdict, f.Check, printable(f.Detail))
		if f.Mend != "" {
			fmt.Fprintf(table, "\t\tTo mend: %s\n", f.Mend)
		}
	}
	return table.Flush()
}
