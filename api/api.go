// Package api is the HTTP server of a node: the generic routes, GraphQL, the change feed,
// the admin routes and those of each app. openapi.json is their reference.
//
// Every read is answered from the index, so it costs no Redis command and goes on while
// Redis is away. The server is public, so a request passes these guards in order: the
// limits on connections (connection.go), and then, in guards.go, the check of its URL's
// parameters, the rate limit and its client's share of the server, and the check that the
// index is loaded and undamaged.
package api

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/labstack/echo/v4"
	"github.com/labstack/echo/v4/middleware"
	"golang.org/x/time/rate"

	"endorsed/backfill"
	"endorsed/collector"
	"endorsed/internal/app"
	"endorsed/internal/base/fair"
	"endorsed/internal/base/lru"
	"endorsed/internal/base/memory"
	"endorsed/internal/graphql"
	"endorsed/internal/index"
	"endorsed/internal/network"
	"endorsed/internal/node/changes"
	"endorsed/internal/record"
	"endorsed/internal/web/auth"
	"endorsed/internal/web/reply"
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

// A Node is all that a server asks of the process behind it.
type Node interface {
	record.Sink
	status.Source
	// Ready reports whether the index is loaded.
	Ready() bool
	Indexed() *index.Index
	Changes() *changes.Feed
	// Export writes the whole store to w, unless it is empty.
	Export(ctx context.Context, w io.Writer) (empty bool, err error)
	// Claim reports whether this is the first use of name within ttl, in any process.
	Claim(ctx context.Context, name string, ttl time.Duration) (bool, error)
	// Charge counts the command of a Claim against an account, or refuses it.
	Charge(syntax.DID) error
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
	lifetime   context.Context
	started    time.Time
	history    status.History
	index      *index.Index
	queries    *graphql.Server
	gate       *fair.Gate
	rates      *lru.Cache[netip.Prefix, *rate.Limiter]
	jobRunning atomic.Bool // an admin's backfill that does more than name accounts
}

func newServer(ctx context.Context, config Config) *server {
	if config.Stream == nil {
		config.Stream = func() collector.Status { return collector.Status{State: status.Off} }
	}
	return &server{
		Config: config, lifetime: ctx, started: time.Now(), index: config.Node.Indexed(),
		gate: fair.NewGate(), rates: lru.New[netip.Prefix, *rate.Limiter](trackedClients),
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
	go s.history.Record(ctx, s.health)
	failed := make(chan error, 1)
	go func() { failed <- httpServer.Serve(limitConnections(listener, httpServer)) }()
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

func (s *server) routes() (_ *echo.Echo, err error) {
	if s.queries, err = graphql.New(s.index, app.Extensions(s.Apps)); err != nil {
		return nil, err
	}
	document, err := openAPI(s.Apps)
	if err != nil {
		return nil, err
	}
	e := echo.New()
	e.HTTPErrorHandler = reply.Failure
	e.Use(middleware.CORSWithConfig(middleware.CORSConfig{
		ExposeHeaders: []string{"ETag", echo.HeaderRetryAfter, reply.CompleteHeader}, MaxAge: int(24 * time.Hour / time.Second),
	}), checkParameters(document))
	read := []echo.MiddlewareFunc{s.admit, s.needIndex, s.sayComplete}
	admin := []echo.MiddlewareFunc{s.admit, s.needAdmin, s.needIndex, s.sayComplete}
	get := func(path string, handler echo.HandlerFunc, guards ...echo.MiddlewareFunc) {
		e.Match([]string{http.MethodGet, http.MethodHead}, path, handler, guards...)
	}

	// The pages' files are constants, and would use up a small limit before a page had asked anything.
	get("/", page("status.html"))
	get("/explorer", page("explorer.html"))
	get("/explorer/", toExplorer)
	get("/graphiql", graphiQL)
	get("/assets/:name", asset)

	// /health is 200 whatever it says: a platform that saw a failure would stop routing to a daemon that can still answer.
	get("/health", func(c echo.Context) error { return reply.JSON(c, s.health()) })
	get("/ready", func(c echo.Context) error { return reply.JSON(c, map[string]bool{"ready": true}) }, s.needIndex)
	get("/status", inTurn(echo.MIMEApplicationJSON, s.encodeStatus), s.admit)
	get("/status/history", inTurn(echo.MIMEApplicationJSON, s.encodeHistory), s.admit)
	get("/metrics", inTurn(status.MetricsType, s.encodeMetrics), s.admit)
	get("/openapi.json", func(c echo.Context) error { return reply.Tagged(c, echo.MIMEApplicationJSON, document) }, s.admit)
	get("/.well-known/did.json", s.didDocument, s.admit)

	get("/records/resolve", s.resolve, read...)
	e.POST("/records/resolve", s.resolveMany, read...)
	e.GET("/changes", s.changes, keepTrying, s.admit, s.needIndex, s.sayComplete)
	e.Any("/graphql", s.graphQL, read...)
	e.GET("/graphql/ws", s.openSocket, read...)

	e.POST("/admin/backfill", s.backfill, admin...)
	e.GET("/admin/export", s.export, admin...)
	e.GET("/admin/blocks", s.blocks, admin...)
	e.PUT("/admin/blocks/:did", s.block, admin...)
	e.DELETE("/admin/blocks/:did", s.block, admin...)

	ofApps, err := s.appRoutes()
	for _, route := range ofApps {
		switch route.Method {
		case "":
			e.Any(route.Path, route.Handle, read...)
		case http.MethodGet:
			get(route.Path, route.Handle, read...)
		default:
			e.Add(route.Method, route.Path, route.Handle, read...)
		}
	}
	return e, err
}

func (s *server) appRoutes() (all []app.Route, _ error) {
	host := app.Host{Index: s.index, Network: s.Network, Reasons: s.Reasons}
	if !s.readOnly() {
		host.Sink = s.Node
	}
	if s.ServiceDID != "" {
		verifier := &auth.Verifier{ServiceDID: s.ServiceDID, Directory: s.Network.Directory(), Claim: s.Node.Claim, Charge: s.Node.Charge}
		host.Authenticate = verifier.Verify
	}
	for _, a := range s.Apps {
		if a.Routes == nil {
			continue
		}
		routes, err := a.Routes(host)
		if err != nil {
			return nil, err
		}
		all = append(all, routes...)
	}
	return all, nil
}

func (s *server) health() status.Health {
	health := status.Of(s.Node, s.Stream(), s.Repairs)
	for _, labeler := range s.Labelers {
		health.AddLabeler(labeler.DID, labeler.Status())
	}
	return health
}

func (s *server) report() status.Report {
	report := status.Report{
		Health: s.health(), Version: s.Version, Started: s.started, StoreID: s.StoreID, ReadOnly: s.readOnly(),
		Apps: app.Names(s.Apps), Records: index.Read(s.index, (*index.Snapshot).Counts), Memory: memory.Read(), FreeTier: status.FreeTier,
	}
	if s.Backfill != nil {
		progress := s.Backfill.Status()
		progress.LastError = status.WithoutAddresses(progress.LastError) // it may be the store's
		report.Backfill = &progress
	}
	return report
}

func inTurn(contentType string, work func(*fair.Turn) ([]byte, error)) echo.HandlerFunc {
	return func(c echo.Context) error { return reply.InTurn(c, contentType, work) }
}

func (s *server) encodeStatus(*fair.Turn) ([]byte, error) { return reply.Encode(s.report(), nil) }

func (s *server) encodeMetrics(*fair.Turn) ([]byte, error) { return s.report().Metrics() }

func (s *server) encodeHistory(*fair.Turn) ([]byte, error) {
	return reply.Encode(map[string][]status.Sample{"samples": s.history.Samples()}, nil)
}

func (s *server) graphQL(c echo.Context) error {
	if c.IsWebSocket() { // GraphiQL subscribes where it queries
		return s.openSocket(c)
	}
	return echo.WrapHandler(s.queries)(c)
}

func (s *server) didDocument(c echo.Context) error {
	if s.ServiceDID == "" || s.ServiceDID.Method() != "web" {
		return reply.Problem(http.StatusNotFound, "--service-did is not a did:web")
	}
	host := strings.Replace(strings.ToLower(s.ServiceDID.Identifier()), "%3a", ":", 1)
	return reply.JSON(c, auth.Document(s.ServiceDID, "https://"+host))
}

const maxResolved = 1000

// A resolution has the links that the record's app names as members of its own, in the app's order.
type resolution struct {
	index.Resolution
	Ends jsontext.Value `json:",embed"`
}

func resolveIn(snapshot *index.Snapshot, uri, cid string) (resolution, error) {
	resolved, err := snapshot.Resolve(uri, cid)
	if err != nil || len(resolved.Ends) == 0 {
		return resolution{Resolution: resolved}, err
	}
	var ends bytes.Buffer
	out := jsontext.NewEncoder(&ends, reply.Encoding)
	err = out.WriteToken(jsontext.BeginObject)
	for _, end := range snapshot.Catalog().Rules(record.Ref{URI: uri}.Collection()).Ends {
		if target := resolved.Ends[end.Name]; target != "" {
			err = cmp.Or(err, out.WriteToken(jsontext.String(end.Name)), out.WriteToken(jsontext.String(target)))
		}
	}
	err = cmp.Or(err, out.WriteToken(jsontext.EndObject))
	return resolution{resolved, ends.Bytes()}, err
}

func (s *server) resolve(c echo.Context) error {
	return app.Read(c, s.index, echo.MIMEApplicationJSON, func(snapshot *index.Snapshot) ([]byte, error) {
		resolved, err := resolveIn(snapshot, c.QueryParam("uri"), c.QueryParam("cid"))
		if err != nil {
			return nil, reply.BadRequest("%v", err)
		}
		return reply.Encode(resolved, nil)
	})
}

func (s *server) resolveMany(c echo.Context) error {
	var request struct {
		Records []struct {
			URI string `json:"uri"`
			CID string `json:"cid"`
		} `json:"records"`
	}
	if err := reply.ReadJSON(c, &request, reply.ListLimits{"records": maxResolved}); err != nil {
		return err
	}
	if request.Records == nil {
		return reply.BadRequest("records must be a list")
	}
	return app.Read(c, s.index, echo.MIMEApplicationJSON, func(snapshot *index.Snapshot) (_ []byte, err error) {
		resolutions := make([]resolution, len(request.Records))
		for i, ref := range request.Records {
			if resolutions[i], err = resolveIn(snapshot, ref.URI, ref.CID); err != nil {
				return nil, reply.BadRequest("records[%d]: %v", i, err)
			}
		}
		return reply.Encode(map[string][]resolution{"records": resolutions}, nil)
	})
}
