package certified

import (
	"errors"
	"net/http"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/labstack/echo/v4"

	"endorsed/internal/app"
	"endorsed/internal/base/fair"
	"endorsed/internal/graphql"
	"endorsed/internal/graphql/engine"
	"endorsed/internal/record"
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
	request, methods := engine.Read(w, r), []syntax.NSID{queryMethod}
	err := fair.Work(r.Context(), func(turn *fair.Turn) error {
		methods = methods[:1]
		// Where nothing will run, either token may learn why.
		if operation := s.endpoint.Prepare(turn, request); operation.IsMutation() || operation.Errors != nil {
			methods = append(methods, markSeenMethod)
		}
		return nil
	})
	if err != nil {
		engine.Refuse(w, r, http.StatusServiceUnavailable, engine.Busy(err))
		return
	}
	did, err := s.Authenticate(r.Context(), token, methods...)
	var outage interface{ Unavailable() bool }
	switch {
	case errors.Is(err, record.ErrOverAllowance):
		engine.Refuse(w, r, http.StatusTooManyRequests, engine.Errorf(graphql.RateLimited, "%v", record.ErrOverAllowance))
	case errors.As(err, &outage) && outage.Unavailable():
		engine.Refuse(w, r, http.StatusServiceUnavailable, engine.Errorf(authUnavailable, "the token cannot be checked just now; try again"))
	case err != nil:
		challenge(w)
	default:
		s.endpoint.Respond(w, r, request, did)
	}
}

func challenge(w http.ResponseWriter) {
	w.Header().Set("WWW-Authenticate", "Bearer")
	w.WriteHeader(http.StatusUnauthorized)
}
