package cli

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"golang.org/x/sync/errgroup"

	"endorsed/api"
	"endorsed/collector"
	"endorsed/internal/node"
	"endorsed/internal/record"
	"endorsed/internal/web/status"
	"endorsed/store"
)

// A loop runs until its context ends or it is done, and can be run again.
type loop func(context.Context) error

// serve wires the daemon: sources into the node, and the node into the API.
func (s *serveSettings) serve(ctx context.Context) error {
	if s.temporary {
		dir, err := os.MkdirTemp("", "endorsed-replay-")
		if err != nil {
			return usage("--replay has no temporary folder, so name one with --data-dir: %w", err)
		}
		defer os.RemoveAll(dir)
		s.node.dataDir = dir
	}
	_, errConfig := s.node.config()
	labelers, errStreams := s.streams.check()
	client, errNetwork := s.network.client()
	if err := errors.Join(errConfig, errStreams, errNetwork); err != nil {
		return err
	}
	opened, err := s.node.open()
	if err != nil {
		return err
	}
	defer opened.Close()
	if s.readOnly {
		s.node.adoptIfAble(ctx, opened)
	}
	config, _ := s.node.config()
	if s.replay != "" {
		config.Accept = func(ctx context.Context) error { return mustNotHaveFollowed(ctx, opened) }
		// This spares a load. A store that is away now is checked when it returns.
		if err := config.Accept(ctx); errors.Is(err, errFollowed) {
			return err
		}
	}
	config.Labelers = labelers
	if !s.readOnly {
		config.Role = node.Leader
	}
	n, err := openNode(opened, config)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", s.listen)
	if err != nil {
		return usage("--listen: %w", err)
	}
	defer listener.Close()
	if s.node.redisURL == "" {
		_ = os.WriteFile(s.node.addressFile(), []byte(listener.Addr().String()), 0o600)
		defer os.Remove(s.node.addressFile())
	}

	s.api.Node, s.api.Apps, s.api.Network = n, s.node.selected.Apps, client
	s.api.Version, s.api.StoreID = version(), s.node.id()
	s.api.Repairs = status.Repairs{Stream: s.readOnly, Repos: s.autoBackfill, Discovery: s.autoBackfill && client.HasRelay()}
	work := together(nil)
	if !s.readOnly {
		work = s.writing(n, labelers)
	}
	slog.Info("listening", "url", "http://"+listener.Addr().String(), "version", version())

	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return api.Serve(running, listener, s.api) })
	group.Go(func() error { return n.Run(running, work) })
	err = group.Wait()
	if err != nil && ctx.Err() != nil {
		// Asked to stop while the store was away. The cursor has not passed what was left.
		slog.Warn("stopped", "reason", err)
		return nil
	}
	return err
}

// writing returns all that writes, and shows each part's state to the API.
func (s *serveSettings) writing(n *node.Node, labelers []syntax.DID) loop {
	loops := []loop{n.Housekeep, n.ReviewLabels}
	switch {
	case s.replay != "":
		replay := &collector.Replay{Path: s.replay, Sink: n, Skips: n.Skips}
		loops, s.api.Stream = append(loops, replay.Run), replay.Status
	case len(s.streams.jetstreamURLs) > 0 && len(n.Index.Catalog.All) > 0: // to ask for no collection is to ask for all
		stream := jetstream(n.Index.Catalog, s.streams.jetstreamURLs...)
		stream.Sink, stream.Skips, s.api.Repairs.Stream = n, n.Skips, true
		loops, s.api.Stream = append(loops, stream.Run), stream.Status
	case s.autoBackfill:
		loops = append(loops, n.Begin)
	}
	for _, did := range labelers {
		labeler := s.network.labeler(s.api.Network, n.Index.Catalog, did)
		labeler.Sink, labeler.Skips = n, n.Skips
		loops, s.api.Labelers = append(loops, labeler.Run), append(s.api.Labelers, labeler)
	}
	s.api.Backfill = s.network.runner(n, s.api.Network)
	if !s.offline {
		loops = append(loops, func(ctx context.Context) error { return s.api.Backfill.Serve(ctx, s.autoBackfill, s.backfillEvery) })
	}
	return together(loops)
}

// A replay would move such a store's cursor past events that it has yet to get.
var errFollowed = usage("--replay: this store has followed a stream; name another with --data-dir or --key-prefix, or none for a temporary one")

// mustNotHaveFollowed looks for the marks that a replay never writes.
func mustNotHaveFollowed(ctx context.Context, s *store.Store) error {
	marks, err := s.Metadata(ctx, record.Began, record.CursorHost)
	if marks[record.Began].Value != 0 || marks[record.CursorHost].Value != 0 {
		return errFollowed
	}
	return err
}

// together runs loops until ctx ends or one of them fails.
func together(loops []loop) loop {
	return func(ctx context.Context) error {
		group, ctx := errgroup.WithContext(ctx)
		for _, run := range loops {
			group.Go(func() error { return run(ctx) })
		}
		<-ctx.Done()
		return group.Wait()
	}
}
