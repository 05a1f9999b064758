package graphql

import (
	"errors"
	"net/http"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/graphql/engine"
)

// The methods that a service token may be minted for.
const (
	queryMethod    syntax.NSID = "com.hypergoat.notification.query"
	markSeenMethod syntax.NSID = "com.hypergoat.notification.markSeen"
)

// Notifications is the endpoint that acts for the issuer of a service token.
func (s *Server) Notifications() http.Handler { return http.HandlerFunc(s.serveNotifications) }

func (s *Server) serveNotifications(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	switch token = strings.TrimSpace(token); {
	case s.config.Authenticate == nil:
		engine.Refuse(w, http.StatusNotImplemented, engine.Errorf(notificationsOff, "notifications are off: this server has no service DID"))
		return
	case r.Method != http.MethodPost:
		refuseMethod(w, http.MethodPost)
		return
	case !strings.EqualFold(scheme, "Bearer") || token == "":
		challenge(w)
		return
	}
	operation := s.notifications.Read(w, r)
	methods := []syntax.NSID{queryMethod}
	// Where nothing will run, either token may learn why.
	if operation.IsMutation() || !operation.Valid() {
		methods = append(methods, markSeenMethod)
	}
	did, err := s.config.Authenticate(r.Context(), token, methods...)
	var outage interface{ Unavailable() bool }
	switch {
	case errors.As(err, &outage) && outage.Unavailable():
		engine.Refuse(w, http.StatusServiceUnavailable, engine.Errorf(authUnavailable, "the token cannot be checked just now; try again"))
	case err != nil:
		challenge(w)
	default:
		operation.Respond(r.Context(), w, did)
	}
}

func challenge(w http.ResponseWriter) {
	w.Header().Set("WWW-Authenticate", "Bearer")
	w.WriteHeader(http.StatusUnauthorized)
}
