package cli

import (
	"github.com/spf13/cobra"

	"endorsed/backfill"
)

func backfillVerb() *cobra.Command {
	var s jobSettings
	verb := s.verb(&cobra.Command{
		Use:   "backfill",
		Short: "Reconcile the index with people's PDSes",
		Long: `Add what is missing, update what is stale and remove what is gone, for every
known author. --did and --dids-file alone read only the repos that they name.
With --discover or --follows-of, they add to the known authors.

It is safe beside the daemon and beside another run. After an interruption, run
it again: finished repos are not listed twice. It exits 1 if more repos failed
than --allow-failures permits.

With --url a running daemon does the job, which saves reading the whole store.
That is the way for cron.`,
		Example: `  endorsed backfill --discover
  ENDORSED_ADMIN_TOKEN=secret endorsed backfill --url http://127.0.0.1:8080 --discover --allow-failures 5%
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
		Short: "Compare the index and the public keys with the PDSes",
		Long: `List every repo afresh, print each difference and write nothing. It exits 1 on
a difference, or if more repos failed than --allow-failures permits. A backfill
repairs all that it finds.

--did and --dids-file alone compare only the repos that they name. With
--discover or --follows-of, they add to the known authors.

With --url a running daemon compares the index that it holds, and the stored
rows are not read.`,
		Example: "  endorsed verify --discover\n  endorsed verify --json",
	})
}

type jobSettings struct {
	node            nodeSettings
	network         networkSettings
	daemon          remote
	dids, followsOf []string
	didsFile        string
	allowed         allowance
	job             backfill.Job
}

func (s *jobSettings) verb(verb *cobra.Command) *cobra.Command {
	f := verb.Flags()
	s.node.flags(f)
	s.network.flags(f)
	verb.Args = func(_ *cobra.Command, args []string) error {
		if len(args) > 0 {
			return usage("unexpected argument %q: name an account with --did, or a file with --dids-file", args[0])
		}
		return nil
	}
	s.daemon.flags(verb)
	f.StringSliceVar(&s.dids, "did", nil, "read this `account`, a DID or a handle, listed even if it seems unchanged; repeatable")
	f.StringVar(&s.didsFile, "dids-file", "", "read the accounts in this `file`, plain text, CSV or JSON; - for standard input")
	f.StringSliceVar(&s.followsOf, "follows-of", nil, "also everyone whom this `account` follows on Bluesky; repeatable")
	f.BoolVar(&s.job.Discover, "discover", false, "also every author that the relay knows")
	f.Var(&s.allowed, "allow-failures", "exit 0 if no more repos fail than this `limit`, a count such as 3 or a percentage such as 5%")
	return reporting(verb, s.run, s.printReport)
}
