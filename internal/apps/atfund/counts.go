package atfund

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/labstack/echo/v4"
	"golang.org/x/sync/errgroup"

	"endorsed/internal/index"
	"endorsed/internal/network"
	"endorsed/internal/web/reply"
	"endorsed/normalize"
)

const (
	maxSubjects = 1000
	// lookupTimeout bounds all that `viewer` and `merge` ask of the network for one request.
	lookupTimeout = 20 * time.Second
	lookupsAtOnce = 16
)

type countsRequest struct {
	Subjects []string `json:"subjects"`
	Follows  []string `json:"follows"`
	Viewer   string   `json:"viewer"`
	Merge    bool     `json:"merge"`
}

type count struct {
	Subject      string   `json:"subject"`
	Aliases      []string `json:"aliases,omitempty"`
	Count        int      `json:"count"`
	NetworkCount int      `json:"networkCount"`
	// Error keeps one bad subject from failing the others.
	Error string `json:"error,omitzero"`
}

func (s *server) counts(c echo.Context) error {
	var request countsRequest
	merge, err := reply.BoolParam(c, "merge")
	if err := cmp.Or(err, reply.ReadJSON(c, &request, reply.ListLimits{"subjects": maxSubjects, "follows": network.MaxFollows})); err != nil {
		return err
	}
	if request.Subjects == nil {
		return reply.BadRequest("subjects must be a list")
	}
	ctx, cancel := context.WithTimeout(c.Request().Context(), lookupTimeout)
	defer cancel()
	follows, err := s.follows(ctx, cmp.Or(request.Viewer, c.QueryParam("viewer")), request.Follows)
	if err != nil {
		return err
	}
	counts := make([]count, len(request.Subjects))
	var lookups errgroup.Group
	lookups.SetLimit(lookupsAtOnce)
	for i, written := range request.Subjects {
		if c.Request().Context().Err() != nil {
			break
		}
		if !merge && !request.Merge {
			counts[i] = s.count(ctx, written, false, follows)
			continue
		}
		lookups.Go(func() error {
			counts[i] = s.count(ctx, written, true, follows)
			return nil
		})
	}
	_ = lookups.Wait()
	if err := c.Request().Context().Err(); err != nil {
		return err
	}
	return reply.JSON(c, map[string][]count{"counts": counts})
}

func (s *server) count(ctx context.Context, written string, merge bool, follows index.Circle) count {
	subject, err := normalize.Subject(written)
	if err != nil {
		return count{Subject: written, Error: err.Error()}
	}
	names, err := s.names(ctx, subject, merge)
	tally := follows.Tally(names, "", 0)
	result := count{Subject: subject, Aliases: names[1:], Count: tally.Count, NetworkCount: tally.Among}
	if err != nil {
		result.Error = err.Error()
	}
	return result
}

// names returns the subject and, if merge is set, what verifiably names the same
// account. It returns the subject even with an error.
func (s *server) names(ctx context.Context, subject string, merge bool) ([]string, error) {
	if !merge {
		return []string{subject}, nil
	}
	aliases, err := s.Network.Aliases(ctx, subject)
	if err != nil {
		return []string{subject}, fmt.Errorf("could not merge %s: %w", subject, err)
	}
	return append([]string{subject}, aliases...), nil
}

// follows returns the listed DIDs together with those that viewer, if any, follows.
func (s *server) follows(ctx context.Context, viewer string, listed []string) (follows index.Circle, err error) {
	for i, did := range listed {
		// A full check of 20,000 would cost more than the answer, and a bad DID matches nobody.
		if !strings.HasPrefix(did, "did:") {
			return follows, reply.BadRequest("follows[%d] %.100q is not a DID", i, did)
		}
	}
	if viewer == "" {
		return s.Index.Circle(listed), nil
	}
	actor, err := syntax.ParseAtIdentifier(strings.TrimPrefix(strings.TrimSpace(viewer), "@"))
	if err != nil {
		return follows, reply.BadRequest("viewer %.100q is neither a DID nor a handle", viewer)
	}
	fetched, err := s.Network.Follows(ctx, actor)
	if errors.Is(err, network.ErrNotFound) {
		return follows, reply.Problem(http.StatusNotFound, "viewer %s: %v", actor, err)
	}
	if err != nil {
		return follows, reply.Problem(http.StatusBadGateway, "could not read the follows of %s: %v", actor, err)
	}
	for _, did := range fetched {
		listed = append(listed, string(did))
	}
	return s.Index.Circle(listed), nil
}
