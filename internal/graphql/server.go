// Package graphql serves the index over GraphQL. It builds the schema from the
// catalog's lexicons, turns arguments into index queries and names what they
// return; it filters and joins nothing itself.
//
// A request costs at most one store command, and none unless it selects a
// nested value of a record whose body is not cached.
package graphql

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"golang.org/x/time/rate"

	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
	"endorsed/internal/record"
	"endorsed/internal/view"
)

// The error codes that are added to the engine's.
const (
	invalidCursor    engine.Code = "INVALID_CURSOR"
	tooManyAuthors   engine.Code = "AUTHORS_FILTER_TOO_LARGE"
	filterTooLarge   engine.Code = "FILTER_TOO_LARGE"
	invalidViewer    engine.Code = "INVALID_VIEWER_DID"
	invalidDegree    engine.Code = "INVALID_DEGREE"
	storeUnavailable engine.Code = "STORE_UNAVAILABLE"
	authUnavailable  engine.Code = "AUTH_UNAVAILABLE"
	notificationsOff engine.Code = "NOTIFICATIONS_DISABLED"
	readOnly         engine.Code = "READ_ONLY"
)

// What fields cost, against the engine's limit for an operation.
const (
	listCost    = 1
	closureCost = 50
	writeCost   = 300 // so one write a request
)

// Config is what a Server reads from and writes to.
type Config struct {
	View *view.View
	// Sink stores seen marks. Without one they are refused.
	Sink record.Sink
	// Reasons narrows notifications; empty means all.
	Reasons []index.Reason
	// Authenticate returns the issuer of a token that was minted for any of lxm.
	// An error with an Unavailable method that reports true is an outage, not a
	// bad token. Nil turns notifications off.
	Authenticate func(ctx context.Context, bearer string, lxm ...syntax.NSID) (syntax.DID, error)
}

// A Server has the two GraphQL endpoints.
type Server struct {
	config                 Config
	records, notifications engine.Endpoint
	outages                rate.Sometimes
}

// New builds the schemas for the view's catalog.
func New(config Config) (*Server, error) {
	if len(config.Reasons) == 0 {
		config.Reasons = index.Reasons
	}
	s := &Server{config: config, outages: rate.Sometimes{Interval: time.Minute}}
	for _, d := range []dialect{current, earlier} {
		schema, err := recordSchema(config.View.Catalog, config.View.Index, d)
		if err != nil {
			return nil, err
		}
		s.records.Schemas = append(s.records.Schemas, schema)
	}
	s.records.Load = s.loadBodies
	schema, err := s.notificationSchema()
	if err != nil {
		return nil, err
	}
	s.notifications.Schemas, s.notifications.ErrorStatus = []*engine.Schema{schema}, http.StatusBadRequest
	return s, nil
}

// SDL prints the schema that Records serves for a catalog.
func SDL(catalog *record.Catalog) (string, error) {
	schema, err := recordSchema(catalog, nil, current)
	if err != nil {
		return "", err
	}
	return schema.SDL, nil
}

// Records is the anonymous endpoint. It takes POST and GET.
func (s *Server) Records() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost && r.Method != http.MethodGet {
			refuseMethod(w, "GET, POST")
			return
		}
		s.records.Read(w, r).Respond(r.Context(), w, root{})
	})
}

func refuseMethod(w http.ResponseWriter, allowed string) {
	w.Header().Set("Allow", allowed)
	engine.Refuse(w, http.StatusMethodNotAllowed, engine.Errorf(engine.BadRequest, "this endpoint takes only %s", allowed))
}

func (s *Server) loadBodies(c *engine.Call, keys []any) ([]string, error) {
	entries, size := make([]*index.Entry, len(keys)), 0
	for i, key := range keys {
		// One record's fields come together.
		if entries[i] = key.(*index.Entry); i == 0 || entries[i] != entries[i-1] {
			size += entries[i].Size()
		}
	}
	if !c.Hold(size) {
		return nil, errors.New("no room for the bodies")
	}
	bodies, err := s.config.View.Bodies(c.Context, entries)
	if errors.Is(err, view.ErrStale) {
		stale := engine.Errorf(storeUnavailable, "records kept changing while they were read; try again")
		stale.Retry = true
		return nil, stale
	}
	if err != nil {
		return nil, s.outage(c.Context, err)
	}
	return bodies, nil
}

// outage keeps the store's error, which may hold its address, for the log.
func (s *Server) outage(ctx context.Context, err error) error {
	if ctx.Err() == nil {
		s.outages.Do(func() { slog.Warn("GraphQL requests cannot reach the store", "error", err) })
	}
	return engine.Errorf(storeUnavailable, "the store is unavailable; try again")
}
