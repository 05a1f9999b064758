package api

import (
	"net/http"
	"strings"
	"time"

	"github.com/labstack/echo/v4"
	"github.com/labstack/echo/v4/middleware"

	"endorsed/internal/app"
	"endorsed/internal/graphql"
	"endorsed/internal/web/auth"
	"endorsed/internal/web/reply"
)

func (s *server) routes() (*echo.Echo, error) {
	queries, err := graphql.New(s.index, app.Extensions(s.Apps))
	if err != nil {
		return nil, err
	}
	described, err := openAPI(s.Apps)
	if err != nil {
		return nil, err
	}
	ofApps, err := s.appRoutes()
	if err != nil {
		return nil, err
	}
	e := echo.New()
	e.HTTPErrorHandler = reply.Failure
	e.Use(middleware.CORSWithConfig(middleware.CORSConfig{
		ExposeHeaders: []string{"ETag", echo.HeaderRetryAfter, reply.CompleteHeader}, MaxAge: int(24 * time.Hour / time.Second),
	}), checkParameters(described))
	limited := s.admit
	read := []echo.MiddlewareFunc{limited, s.needIndex, s.sayComplete}
	admin := []echo.MiddlewareFunc{limited, s.needAdmin, s.needIndex, s.sayComplete}
	get := func(path string, handler echo.HandlerFunc, guards ...echo.MiddlewareFunc) {
		e.Match([]string{http.MethodGet, http.MethodHead}, path, handler, guards...)
	}

	// The pages' files are constants, and would use up a small limit before a page had asked anything.
	get("/", page("status.html"))
	get("/explorer", page("explorer.html"))
	get("/explorer/", toExplorer)
	get("/graphiql", graphiQL)
	get("/assets/:name", asset)

	get("/health", s.health)
	get("/ready", s.ready, s.needIndex)
	get("/status", s.status, limited)
	get("/status/history", s.recentHistory, limited)
	get("/metrics", s.metrics, limited)
	get("/openapi.json", func(c echo.Context) error { return reply.Tagged(c, echo.MIMEApplicationJSON, described) }, limited)
	get("/.well-known/did.json", s.didDocument, limited)

	get("/records/resolve", s.resolve, read...)
	e.POST("/records/resolve", s.resolveMany, read...)
	e.GET("/changes", s.changes, keepTrying, limited, s.needIndex, s.sayComplete)
	e.Any("/graphql", func(c echo.Context) error {
		if c.IsWebSocket() { // GraphiQL subscribes where it queries
			return s.openSocket(c, queries)
		}
		return echo.WrapHandler(queries)(c)
	}, read...)
	e.GET("/graphql/ws", func(c echo.Context) error { return s.openSocket(c, queries) }, read...)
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

	e.POST("/admin/backfill", s.backfill, admin...)
	e.GET("/admin/export", s.export, admin...)
	e.GET("/admin/blocks", s.blocks, admin...)
	e.PUT("/admin/blocks/:did", s.block, admin...)
	e.DELETE("/admin/blocks/:did", s.block, admin...)
	return e, nil
}

func (s *server) appRoutes() ([]app.Route, error) {
	host := app.Host{Index: s.index, Network: s.Network, Reasons: s.Reasons}
	if !s.readOnly() {
		host.Sink = s.Node
	}
	if s.ServiceDID != "" {
		verifier := &auth.Verifier{ServiceDID: s.ServiceDID, Directory: s.Network.Directory(), Claim: s.Node.Claim, Charge: s.Node.Charge}
		host.Authenticate = verifier.Verify
	}
	var all []app.Route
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

func (s *server) didDocument(c echo.Context) error {
	if s.ServiceDID == "" || s.ServiceDID.Method() != "web" {
		return reply.Problem(http.StatusNotFound, "--service-did is not a did:web")
	}
	host := strings.Replace(strings.ToLower(s.ServiceDID.Identifier()), "%3a", ":", 1)
	return reply.JSON(c, auth.Document(s.ServiceDID, "https://"+host))
}
