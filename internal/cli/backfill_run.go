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

// run does the job, and judges its report.
func (s *jobSettings) run(verb *cobra.Command) (backfill.Report, error) {
	report, err := s.dispatch(verb.Context(), verb.InOrStdin())
	if err == nil && (!s.allowed.covers(report) || s.job.Verify && report.DifferenceCount > 0) {
		err = errFinding
	}
	return report, err
}

func (s *jobSettings) dispatch(ctx context.Context, stdin io.Reader) (backfill.Report, error) {
	inDaemon, err := s.daemon.chosenOver(&s.node.storeSettings)
	if err := errors.Join(err, s.readActors(ctx, stdin)); err != nil {
		return backfill.Report{}, err
	}
	// A job that names nobody is one over every known author.
	if s.didsFile != "" && len(s.job.Actors)+len(s.job.Roster)+len(s.job.FollowsOf) == 0 && !s.job.Discover {
		return backfill.Report{}, nil
	}
	step, end := progress()
	defer end()
	s.job.Progress = step
	if inDaemon {
		return s.daemon.backfill(ctx, s.job)
	}
	return s.runHere(ctx)
}

func (s *jobSettings) runHere(ctx context.Context) (report backfill.Report, err error) {
	client, err := s.network.client()
	if err != nil {
		return report, err
	}
	if s.job.Discover && !client.HasRelay() {
		return report, usage("--discover needs a --relay-url")
	}
	if err := s.node.mustExist(); err != nil && (s.job.Verify || s.job.DryRun) {
		return report, err
	}
	s.node.afresh = true
	if !s.job.Verify && !s.job.DryRun {
		s.node.role = node.Writer
	}
	work := func(ctx context.Context, n *node.Node) (err error) {
		if s.job.Verify && s.node.redisURL != "" {
			if _, err := mustHoldAStore(ctx, n.Store); err != nil {
				return err
			}
		}
		report, err = s.network.runner(n, client).Run(ctx, s.job)
		return err
	}
	if s.job.Verify {
		work = once("the comparison", work)
	}
	err = s.node.run(ctx, work)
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
