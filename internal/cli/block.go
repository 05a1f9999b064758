package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"endorsed/internal/node"
	"endorsed/internal/record"
)

func blockVerb(blocked bool) *cobra.Command {
	var s nodeSettings
	verb := &cobra.Command{
		Use:     "block [DID...]",
		Short:   "Erase an account's records and refuse new ones",
		Long:    "Erase an account's records and refuse new ones. With no DID, list the blocked accounts.",
		Example: "  endorsed block did:web:spam.example\n  endorsed block",
	}
	if !blocked {
		verb = &cobra.Command{
			Use:     "unblock DID...",
			Short:   "Lift a block; the next backfill restores the account's records",
			Example: "  endorsed unblock did:web:spam.example",
			Args:    cobra.MinimumNArgs(1),
		}
	}
	s.flags(verb.Flags())
	verb.RunE = func(verb *cobra.Command, args []string) error {
		var changes []record.Change
		for _, arg := range args {
			did, err := parseDID(arg)
			if err != nil {
				return err
			}
			changes = append(changes, record.Block{DID: did, Blocked: blocked})
		}
		if err := s.mustExist(); err != nil {
			return err
		}
		var listed []record.Actor // the work runs again if the index turns out to be damaged
		err := s.run(verb.Context(), func(ctx context.Context, n *node.Node) error {
			if len(changes) > 0 {
				return n.Commit(ctx, changes...)
			}
			listed = n.Actors()
			return nil
		})
		if err != nil {
			return err
		}
		for _, actor := range listed {
			if actor.Blocked {
				fmt.Fprintln(verb.OutOrStdout(), actor.DID)
			}
		}
		return nil
	}
	return verb
}
