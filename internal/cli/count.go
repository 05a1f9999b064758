package cli

import (
	"context"
	"fmt"
	"net/url"

	"github.com/spf13/cobra"

	"endorsed/internal/node"
	"endorsed/normalize"
	"endorsed/store"
)

func countVerb() *cobra.Command {
	var c clientSettings
	verb := &cobra.Command{
		Use:     "count SUBJECT",
		Short:   "Print how many accounts endorse a subject",
		Long:    "Print how many accounts endorse a DID, a hostname or a URL's host.",
		Example: "  endorsed count example.com\n  endorsed count https://Example.com/about --json",
		Args:    cobra.ExactArgs(1),
	}
	c.flags(verb.Flags())
	asJSON := jsonFlag(verb)
	verb.RunE = func(verb *cobra.Command, args []string) error {
		var report struct {
			Subject string `json:"subject"`
			Count   int    `json:"count"`
		}
		var err error
		if report.Subject, err = normalize.Subject(args[0]); err != nil {
			return usage("subject %q: %w", args[0], err)
		}
		ctx := verb.Context()
		daemon, _, err := c.daemon(ctx, verb.Flags())
		switch {
		case err != nil:
		case daemon != "":
			err = getJSON(ctx, daemon+"/endorsements?limit=1&subject="+url.QueryEscape(args[0]), &report)
		case c.redisURL != "":
			err = c.use(ctx, func(s *store.Store) (err error) {
				report.Count, err = s.CountEndorsers(ctx, report.Subject)
				return err
			})
		default:
			err = c.run(ctx, func(_ context.Context, n *node.Node) error {
				report.Count = n.Tally([]string{report.Subject}, nil, "", 0).Count
				return nil
			})
		}
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(verb.OutOrStdout(), report)
		}
		_, err = fmt.Fprintln(verb.OutOrStdout(), report.Count)
		return err
	}
	return verb
}
