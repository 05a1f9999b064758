// Package api is the HTTP face of a node. Reads come from the index in memory,
// so they cost no Redis command and go on while Redis is away.
package api

import (
	"context"
	_ "embed"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/labstack/echo/v4"
	"github.com/labstack/echo/v4/middleware"
	"golang.org/x/net/netutil"

	"endorsed/backfill"
	"endorsed/collector"
	"endorsed/internal/graphql"
	"endorsed/internal/index"
	"endorsed/internal/network"
	"endorsed/internal/node"
	"endorsed/internal/view/changes"
	"endorsed/internal/web/auth"
	"endorsed/internal/web/status"
)

// Config is what a server shows and guards. Node and Network are required.
type Config struct {
	Node    *node.Node
	Network *network.Client
	// Backfill is nil on a read-only replica, and Stream wherever there is no stream.
	Backfill *backfill.Runner
	Stream   func() collector.Status
	Labelers []*collector.Labeler

	Version string
	// StoreID lets a command tell whether this daemon serves the store that it means.
	StoreID string
	// AdminToken turns the admin routes on, and ServiceDID the notifications.
	AdminToken string
	ServiceDID syntax.DID
	Reasons    []index.Reason
	RateLimit  RateLimit
}

// The limits on clients.
const (
	maxConnections = 1024
	headerTimeout  = 10 * time.Second
	requestTimeout = 30 * time.Second
	idleTimeout    = time.Minute
	maxHeaderBytes = 64 << 10
	maxBodyBytes   = 2 << 20
	shutdownGrace  = 3 * time.Second
)

type server struct {
	Config
	// lifetime ends the responses that would otherwise never end.
	lifetime context.Context
	started  time.Time
	history  status.History
	feed     *changes.Feed
	readers  chan struct{} // a slot for each reader of the feed
	job      chan struct{} // the one slot for an admin's backfill
}

//go:embed openapi.json
var openAPI []byte

// Serve answers on listener until ctx ends.
func Serve(ctx context.Context, listener net.Listener, config Config) error {
	s := &server{
		Config: config, lifetime: ctx, started: time.Now(), feed: changes.New(config.Node.Store, config.Node.View),
		readers: make(chan struct{}, maxReaders), job: make(chan struct{}, 1),
	}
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
	go func() { failed <- httpServer.Serve(netutil.LimitListener(listener, maxConnections)) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	if err := httpServer.Shutdown(grace); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return httpServer.Close()
}

func (s *server) routes() (*echo.Echo, error) {
	queries, err := graphql.New(s.graphqlConfig())
	if err != nil {
		return nil, err
	}
	e := echo.New()
	e.HTTPErrorHandler = writeError
	e.Use(middleware.CORSWithConfig(middleware.CORSConfig{
		ExposeHeaders: []string{"ETag", echo.HeaderRetryAfter}, MaxAge: int(24 * time.Hour / time.Second),
	}))
	limited := s.RateLimit.middleware()
	read := []echo.MiddlewareFunc{limited, s.needIndex}
	admin := []echo.MiddlewareFunc{limited, s.needAdmin, s.needIndex}
	get := func(path string, handler echo.HandlerFunc, guards ...echo.MiddlewareFunc) {
		e.Match([]string{http.MethodGet, http.MethodHead}, path, handler, guards...)
	}

	get("/", page("status.html"), limited)
	get("/explorer", page("explorer.html"), limited)
	get("/assets/:name", asset, limited)

	get("/health", s.health)
	get("/ready", s.ready, s.needIndex)
	get("/status", s.status, limited)
	get("/status/history", s.recentHistory, limited)
	get("/metrics", s.metrics, limited)
	get("/openapi.json", func(c echo.Context) error { return tagged(c, echo.MIMEApplicationJSON, openAPI) }, limited)
	get("/.well-known/did.json", s.didDocument, limited)

	get("/endorsements", s.endorsers, read...)
	get("/endorsements/by", s.endorsedBy, read...)
	get("/endorsements/top", s.mostEndorsed, read...)
	get("/endorsements/badge.svg", s.badge, read...)
	e.POST("/endorsements/counts", s.counts, read...)
	get("/records/resolve", s.resolve, read...)
	e.POST("/records/resolve", s.resolveMany, read...)
	e.GET("/changes", s.changes, keepTrying, limited, s.needIndex)
	e.Any("/graphql", echo.WrapHandler(queries.Records()), read...)
	e.Any("/notifications/graphql", echo.WrapHandler(queries.Notifications()), read...)

	e.POST("/admin/backfill", s.backfill, admin...)
	e.PUT("/admin/blocks/:did", s.block, admin...)
	e.DELETE("/admin/blocks/:did", s.block, admin...)
	return e, nil
}

func (s *server) readOnly() bool { return s.Backfill == nil }

func (s *server) graphqlConfig() graphql.Config {
	config := graphql.Config{View: s.Node.View, Reasons: s.Reasons}
	if !s.readOnly() {
		config.Sink = s.Node
	}
	if s.ServiceDID != "" {
		verifier := &auth.Verifier{ServiceDID: s.ServiceDID, Directory: s.Network.Directory(), Claim: s.Node.Store.Claim}
		config.Authenticate = verifier.Verify
	}
	return config
}

// needIndex keeps a half-loaded index from answering with numbers that are too low.
func (s *server) needIndex(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		if s.Node.Ready() {
			return next(c)
		}
		c.Response().Header().Set(echo.HeaderRetryAfter, "1")
		return problem(http.StatusServiceUnavailable, "the index is not loaded yet; /health says why")
	}
}

func (s *server) didDocument(c echo.Context) error {
	if s.ServiceDID == "" || s.ServiceDID.Method() != "web" {
		return problem(http.StatusNotFound, "--service-did is not a did:web")
	}
	host := strings.Replace(strings.ToLower(s.ServiceDID.Identifier()), "%3a", ":", 1)
	return reply(c, auth.Document(s.ServiceDID, "https://"+host))
}
