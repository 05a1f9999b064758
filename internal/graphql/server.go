// Package graphql serves the index over GraphQL. It builds the schema from the
// catalog's lexicons, turns arguments into index queries and names what they
// return; it filters and joins nothing itself. Apps add to it through an Extension.
//
// A request costs one store command for each 2 MiB of bodies, and none unless
// it selects a nested value of a record whose body is not cached.
package graphql

import (
	"context"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
)

// The error codes that are added to the engine's.
const (
	invalidCursor    engine.Code = "INVALID_CURSOR"
	TooManyAuthors   engine.Code = "AUTHORS_FILTER_TOO_LARGE"
	FilterTooLarge   engine.Code = "FILTER_TOO_LARGE"
	storeUnavailable engine.Code = "STORE_UNAVAILABLE"
)

// ListCost is what a list costs, against the engine's limit for an operation.
const ListCost = 1

// Config is what a Server reads from.
type Config struct {
	Index *index.Index
	// Bodies returns the JSON of some records, in order. It may fail with index.ErrStale.
	Bodies     func(context.Context, []index.Body) ([]string, error)
	Extensions []Extension
}

// A Server is the anonymous endpoint. It takes POST and GET.
type Server struct {
	config   Config
	endpoint engine.Endpoint
}

// New builds the schema for the index's catalog.
func New(config Config) (*Server, error) {
	s := &Server{config: config}
	s.config.Bodies = readingAhead(config.Index, config.Bodies)
	s.endpoint.Load = s.loadNested
	generations := []bool{false}
	if slices.ContainsFunc(config.Extensions, func(e Extension) bool { return e.Earlier }) {
		generations = append(generations, true)
	}
	for _, earlier := range generations {
		schema, err := recordSchema(config.Index, config.Extensions, earlier)
		if err != nil {
			return nil, err
		}
		s.endpoint.Schemas = append(s.endpoint.Schemas, schema)
	}
	return s, nil
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost && r.Method != http.MethodGet {
		RefuseMethod(w, r, "GET, POST")
		return
	}
	s.endpoint.Read(w, r).Respond(w, r, root{})
}

// RefuseMethod answers a request whose method is not among those allowed.
func RefuseMethod(w http.ResponseWriter, r *http.Request, allowed string) {
	w.Header().Set("Allow", allowed)
	engine.Refuse(w, r, http.StatusMethodNotAllowed, engine.Errorf(engine.BadRequest, "this endpoint takes only %s", allowed))
}

var outages = rate.Sometimes{Interval: time.Minute}

// Outage tells the client that the store is away. It keeps the store's error,
// which may hold its address, for the log.
func Outage(ctx context.Context, err error) error {
	if ctx.Err() == nil {
		outages.Do(func() { slog.Warn("GraphQL requests cannot reach the store", "error", err) })
	}
	return engine.Errorf(storeUnavailable, "the store is unavailable; try again")
}
