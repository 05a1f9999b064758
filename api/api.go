// Package api is the HTTP face of a node. Reads come from the index,
// so they cost no Redis command and go on while Redis is away.
package api

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/backfill"
	"endorsed/collector"
	"endorsed/internal/app"
	"endorsed/internal/base/fair"
	"endorsed/internal/index"
	"endorsed/internal/network"
	"endorsed/internal/web/status"
)

// Config is what a server shows and guards. Node and Network are required.
type Config struct {
	Node Node
	// Apps are those that the node indexes.
	Apps    []app.App
	Network *network.Client
	// Backfill is nil on a read-only replica, and Stream wherever there is no stream.
	Backfill *backfill.Runner
	Stream   func() collector.Status
	Labelers []*collector.Labeler
	Repairs  status.Repairs

	Version string
	// StoreID lets a command tell whether this daemon serves the store that it means.
	StoreID string
	// AdminToken turns the admin routes on, and ServiceDID the notifications.
	AdminToken string
	ServiceDID syntax.DID
	Reasons    []string
	RateLimit  RateLimit
}

// The limits on clients.
const (
	headerTimeout  = 10 * time.Second
	requestTimeout = 30 * time.Second
	idleTimeout    = time.Minute
	maxHeaderBytes = 64 << 10
	shutdownGrace  = 3 * time.Second
)

type server struct {
	Config
	// lifetime ends the responses that would otherwise never end.
	lifetime context.Context
	started  time.Time
	history  status.History
	index    *index.Index
	limiter  limiter
	gate     *fair.Gate
	job      chan struct{} // the one slot for an admin's backfill
}

func newServer(ctx context.Context, config Config) *server {
	return &server{
		Config: config, lifetime: ctx, started: time.Now(), index: config.Node.Indexed(), limiter: newLimiter(config.RateLimit),
		gate: fair.NewGate(), job: make(chan struct{}, 1),
	}
}

// Serve answers on listener until ctx ends.
func Serve(ctx context.Context, listener net.Listener, config Config) error {
	s := newServer(ctx, config)
	handler, err := s.routes()
	if err != nil {
		return err
	}
	httpServer := &http.Server{
		Handler: handler, MaxHeaderBytes: maxHeaderBytes, ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),
		ReadHeaderTimeout: headerTimeout, ReadTimeout: requestTimeout, WriteTimeout: requestTimeout, IdleTimeout: idleTimeout,
	}
	go s.history.Record(ctx, s.currentHealth)
	failed := make(chan error, 1)
	go func() { failed <- httpServer.Serve(newDoorway(listener, httpServer)) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	err = httpServer.Shutdown(grace)
	s.gate.AwaitReaders(grace) // Shutdown does not wait for WebSockets
	if !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return httpServer.Close()
}

func (s *server) readOnly() bool { return s.Backfill == nil }
