package atfund

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/labstack/echo/v4"
	"golang.org/x/sync/errgroup"

	"endorsed/internal/index"
)

const (
	// lookupTimeout bounds all that one request asks of the network.
	lookupTimeout = 20 * time.Second
	lookupsAtOnce = 16
)

func lookupContext(c echo.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(c.Request().Context(), lookupTimeout)
}

// lookUpEach calls lookUp with each number below n, a few at a time.
func lookUpEach(n int, lookUp func(i int)) {
	var lookups errgroup.Group
	lookups.SetLimit(lookupsAtOnce)
	for i := range n {
		lookups.Go(func() error {
			lookUp(i)
			return nil
		})
	}
	_ = lookups.Wait()
}

func isDID(key string) bool { return strings.HasPrefix(key, "did:") }

// handleOf returns the handle that a key may be, or "". The host of a URL keeps its last dot.
func handleOf(key string) string {
	if isDID(key) {
		return ""
	}
	handle, _ := syntax.ParseHandle(strings.TrimSuffix(key, "."))
	return string(handle)
}

// names returns a key and, if merge is set, the others that verifiably name the same
// account. It returns the key even with an error.
func (s *server) names(ctx context.Context, key string, merge bool) ([]string, error) {
	if !merge {
		return []string{key}, nil
	}
	did, handle, err := s.identify(ctx, key)
	if err != nil {
		return []string{key}, fmt.Errorf("could not merge %s: %w", key, err)
	}
	snapshot := s.Index.Acquire()
	defer snapshot.Release()
	return namesOf(snapshot, key, did, handle), nil
}

// identify returns the DID and the handle of the account that a key names. It
// returns neither unless each names the other.
func (s *server) identify(ctx context.Context, key string) (did, handle string, err error) {
	asked := key
	if !isDID(key) {
		asked = handleOf(key)
	}
	aliases, err := s.Network.Aliases(ctx, asked)
	switch {
	case len(aliases) == 0:
		return "", "", err
	case isDID(key):
		return key, aliases[0], nil
	}
	return aliases[0], asked, nil
}

// namesOf lists the keys of an account that identify has found, beginning with one of them.
func namesOf(snapshot *index.Snapshot, first, did, handle string) []string {
	if did == "" {
		return []string{first}
	}
	others := []string{did, handle}
	if inUse(snapshot, handle+".") {
		others = append(others, handle+".")
	}
	others = slices.DeleteFunc(others, func(name string) bool { return name == first })
	return slices.Insert(others, 0, first)
}
