package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/url"
	"slices"

	"github.com/spf13/cobra"

	"endorsed/internal/apps/atfund"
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
	return reporting(verb, c.count, printCount)
}

type countReport struct {
	Subject string `json:"subject"`
	Count   int    `json:"count"`
}

func printCount(w io.Writer, report countReport) error {
	_, err := fmt.Fprintln(w, report.Count)
	return err
}

func (c *clientSettings) count(verb *cobra.Command) (report countReport, err error) {
	ctx, subject := verb.Context(), verb.Flags().Arg(0)
	bare, err := atfund.CheckSubject(subject)
	if err != nil {
		return report, usage("subject %q: %w", subject, err)
	}
	daemon, running, err := c.daemon(ctx, verb.Flags())
	switch {
	case err != nil:
		return report, err
	case daemon == "":
		return c.countInStore(ctx, bare)
	case !slices.Contains(running.Apps, atfund.Name):
		return report, usage("the daemon at %s runs without the %s app, so it has no counts", daemon, atfund.Name)
	}
	err = getJSON(ctx, daemon+"/endorsements?limit=1&subject="+url.QueryEscape(subject), &report)
	return report, err
}

var errNoCounts = usage("counts need %s among --apps, and among those of the store's daemon", atfund.Name)

func (c *clientSettings) countInStore(ctx context.Context, subject string) (report countReport, err error) {
	if c.redisURL == "" {
		err = c.run(ctx, func(_ context.Context, n *node.Node) error {
			if !slices.Contains(n.Index.Catalog.Choice.Apps, atfund.Name) {
				return errNoCounts
			}
			s := n.Index.Acquire()
			defer s.Release()
			report, _ = countSubject(subject, func(key string) (int, error) { return atfund.Count(s, key), nil })
			return nil
		})
		return report, err
	}
	err = c.use(ctx, func(s *store.Store) error {
		stored, err := c.storedChoice(ctx, s)
		if err == nil && stored != nil && c.isTold() { // otherwise no lexicon is needed
			err = c.adopt(*stored)
		}
		if err != nil {
			return err
		}
		if !slices.Contains(cmp.Or(stored, &c.selected.Catalog.Choice).Apps, atfund.Name) {
			return errNoCounts
		}
		report, err = countSubject(subject, func(key string) (int, error) { return s.Count(ctx, atfund.EndorserKey(key)) })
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
