package api

import (
	"context"
	"io"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index"
	"endorsed/internal/node/changes"
	"endorsed/internal/record"
	"endorsed/internal/web/status"
)

// A Node is all that a server asks of the process behind it.
type Node interface {
	reader
	writer
	status.Source
}

type reader interface {
	// Ready reports whether the index is loaded.
	Ready() bool
	Indexed() *index.Index
	Changes() *changes.Feed
	// Export writes the whole store to w, unless it is empty.
	Export(ctx context.Context, w io.Writer) (empty bool, err error)
}

type writer interface {
	record.Sink
	// Claim reports whether this is the first use of name within ttl, in any process.
	Claim(ctx context.Context, name string, ttl time.Duration) (bool, error)
	// Charge counts the command of a Claim against an account, or refuses it.
	Charge(syntax.DID) error
}
