package atfund

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/labstack/echo/v4"
	"golang.org/x/sync/errgroup"

	"endorsed/internal/app"
	"endorsed/internal/base/fair"
	"endorsed/internal/index"
	"endorsed/internal/network"
	"endorsed/internal/web/reply"
)

// A request never waits for the network while it reads the index. A reading notes the names that it
// lacks, and is thrown away if there are any. They are then looked up, and it is made again.
type request struct {
	echo.Context
	app.Host
	options
	directory
	// A list has these.
	limit  int
	cursor string

	// patience is how much longer it may wait for names, and waiting whether it is among those that may.
	patience time.Duration
	waiting  bool
}

const (
	lookupsAtOnce = 16
	// followsTimeout has room for the 200 pages of the longest list.
	followsTimeout = 20 * time.Second
)

func newRequest(c echo.Context, host app.Host) *request {
	return &request{Context: c, Host: host, directory: directory{client: host.Network, answers: map[string]alias{}}, patience: fair.LookupTime}
}

// errLacking voids a reading.
var errLacking = errors.New("some names have yet to be looked up")

// answer replies with what read makes of the index, once that lacks no name.
func (r *request) answer(contentType string, read func(*index.Snapshot) ([]byte, error)) error {
	for {
		err := app.Read(r, r.Index, contentType, func(s *index.Snapshot) ([]byte, error) {
			r.begin(s)
			body, err := read(s)
			if r.lacking != nil {
				return nil, errLacking
			}
			return body, err
		})
		if !errors.Is(err, errLacking) {
			return err
		}
		r.lookUp(r.worthAsking())
	}
}

func (r *request) lookUp(names []string) {
	wait := r.patience
	if r.surveyed {
		wait = wait * 2 / 3 // or one hostname that hangs would leave no time for the DIDs
	}
	answers := make([]alias, len(names))
	r.ask(wait, func(ctx context.Context) {
		var lookups errgroup.Group
		lookups.SetLimit(lookupsAtOnce)
		for i, name := range names {
			lookups.Go(func() error {
				answers[i] = aliasOf(r.Network.Aliases(ctx, name))
				return nil
			})
		}
		_ = lookups.Wait()
	})
	r.rounds++
	for i, name := range names {
		r.answers[name] = answers[i]
	}
}

// ask gives some look-ups part of the request's patience. If that passes before it may wait, they get only what is at hand.
func (r *request) ask(wait time.Duration, lookUp func(context.Context)) {
	began := time.Now()
	ctx, cancel := context.WithTimeout(r.Request().Context(), wait)
	defer cancel()
	r.waiting = r.waiting || fair.Hold(ctx, fair.Lookups, true) == nil
	lookUp(ctx)
	r.patience -= time.Since(began)
}

// resolve finds the account that a request has under a name.
func (r *request) resolve(name string, id syntax.AtIdentifier) (account network.Account, err error) {
	r.ask(r.patience, func(ctx context.Context) { account, err = r.Network.Resolve(ctx, id) })
	switch {
	case !r.waiting:
		return account, fair.ErrBusy
	case errors.Is(err, network.ErrNotFound):
		return account, reply.Problem(http.StatusNotFound, "%s %s: %v", name, id, err)
	case err != nil:
		return account, reply.Problem(http.StatusBadGateway, "could not resolve %s %s: %v", name, id, err)
	}
	return account, nil
}
