package certified

import (
	"errors"
	"net/http"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/labstack/echo/v4"

	"endorsed/internal/app"
	"endorsed/internal/graphql"
	"endorsed/internal/graphql/engine"
)

// The methods that a service token may be minted for.
const (
	queryMethod    syntax.NSID = "com.hypergoat.notification.query"
	markSeenMethod syntax.NSID = "com.hypergoat.notification.markSeen"
)

const (
	authUnavailable  engine.Code = "AUTH_UNAVAILABLE"
	notificationsOff engine.Code = "NOTIFICATIONS_DISABLED"
	storeUnavailable engine.Code = "STORE_UNAVAILABLE"
	readOnly         engine.Code = "READ_ONLY"
)

// An inbox is the endpoint that acts for the issuer of a service token.
type inbox struct {
	app.Host
	reasons  []Reason
	endpoint engine.Endpoint
}

func routes(host app.Host) ([]app.Route, error) {
	s := &inbox{Host: host, reasons: among(Reasons, host.Reasons)}
	schema, err := s.schema()
	if err != nil {
		return nil, err
	}
	s.endpoint = engine.Endpoint{Schemas: []*engine.Schema{schema}, Acquire: graphql.Source(host.Index), ErrorStatus: http.StatusBadRequest}
	return []app.Route{{Path: "/notifications/graphql", Handle: echo.WrapHandler(s)}}, nil
}

func (s *inbox) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	token = strings.TrimSpace(token)
	switch {
	case s.Authenticate == nil:
		engine.Refuse(w, r, http.StatusNotImplemented, engine.Errorf(notificationsOff, "notifications are off: this server has no service DID"))
		return
	case r.Method != http.MethodPost:
		graphql.RefuseMethod(w, r, http.MethodPost)
		return
	case !strings.EqualFold(scheme, "Bearer") || token == "":
		challenge(w)
		return
	}
	operation := s.endpoint.Read(w, r)
	methods := []syntax.NSID{queryMethod}
	// Where nothing will run, either token may learn why.
	if operation.IsMutation() || !operation.Valid() {
		methods = append(methods, markSeenMethod)
	}
	did, err := s.Authenticate(r.Context(), token, methods...)
	var outage interface{ Unavailable() bool }
	switch {
	case errors.As(err, &outage) && outage.Unavailable():
		engine.Refuse(w, r, http.StatusServiceUnavailable, engine.Errorf(authUnavailable, "the token cannot be checked just now; try again"))
	case err != nil:
		challenge(w)
	default:
		operation.Respond(w, r, did)
	}
}

func challenge(w http.ResponseWriter) {
	w.Header().Set("WWW-Authenticate", "Bearer")
	w.WriteHeader(http.StatusUnauthorized)
}
