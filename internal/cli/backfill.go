package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"

	"github.com/spf13/cobra"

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
twice. It exits 1 if more repos failed than --allow-failures permits.`,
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
a difference, or if more repos failed than --allow-failures permits. A backfill
repairs all that it finds.`,
		Example: "  endorsed verify --discover\n  endorsed verify --json",
	})
}

type jobSettings struct {
	node            nodeSettings
	network         networkSettings
	dids, followsOf []string
	didsFile        string
	allowed         allowance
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
	f.Var(&s.allowed, "allow-failures", "exit 0 if no more repos fail than this `limit`, a count such as 3 or a percentage such as 5%")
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
		if err == nil && (!s.allowed.covers(report) || s.job.Verify && report.DifferenceCount > 0) {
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
