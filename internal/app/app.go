// Package app says what an app is, and turns an operator's choice of apps and lexicons into
// a catalog. It names no app: package apps has the list.
//
// An app is a declaration. It keeps no state and reads only snapshots, so every process that
// has the same rows gives the same answers.
package app

import (
	"context"
	"io/fs"
	"net/http"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/labstack/echo/v4"

	"endorsed/internal/base/fair"
	"endorsed/internal/graphql"
	"endorsed/internal/index"
	"endorsed/internal/network"
	"endorsed/internal/record"
	"endorsed/internal/web/reply"
)

// An App says what is special about some collections. Name and Lexicons are required.
type App struct {
	Name string
	// With names the apps that this one turns on.
	With []string
	// Part marks an app that is turned on only by another.
	Part bool

	// Lexicons has the app's documents. Every record type among them is indexed.
	Lexicons fs.FS
	// Rename is applied to each NSID in them, and in the operator's folders.
	Rename func(nsid string) string
	// Traits apply when a record is written, and Rules when the index is read or changed.
	Traits map[syntax.NSID]record.Traits
	Rules  map[syntax.NSID]index.Rules
	// Timelines may also list the collections of the apps that this one turns on.
	Timelines []*index.Timeline
	// Keys are what it keeps in Redis for other programs to read.
	Keys []*index.KeyKind

	GraphQL graphql.Extension
	// Routes are served behind the rate limit, once the index is loaded.
	Routes func(Host) ([]Route, error)
	// OpenAPI has the paths and components that describe Routes.
	OpenAPI []byte
}

// A Host is what a server lends to an app's routes.
type Host struct {
	Index   *index.Index
	Network *network.Client
	// Sink is nil on a read-only replica.
	Sink record.Sink
	// Authenticate returns the issuer of a service token that was minted for any
	// of lxm. An error with an Unavailable method that reports true is an outage,
	// not a bad token. It is nil if the server has no service DID.
	Authenticate func(ctx context.Context, bearer string, lxm ...syntax.NSID) (syntax.DID, error)
	// Reasons narrows notifications; empty means all.
	Reasons []string
}

// A Route is one method at one path. GET answers HEAD too, and no method means all.
type Route struct {
	Method, Path string
	Handle       echo.HandlerFunc
}

// Extensions returns what some apps add to GraphQL.
func Extensions(apps []App) []graphql.Extension {
	extensions := make([]graphql.Extension, len(apps))
	for i, a := range apps {
		extensions[i] = a.GraphQL
	}
	return extensions
}

// Names returns the names by which an operator knows some apps.
func Names(apps []App) []string {
	names := []string{}
	for _, a := range apps {
		if !a.Part {
			names = append(names, a.Name)
		}
	}
	return names
}

// Read answers a request with what read makes of a snapshot. It runs in a turn on the processor, which
// is charged for every row. If it outgrows a cheap turn it is called again, so it must change nothing.
func Read(c echo.Context, x *index.Index, contentType string, read func(*index.Snapshot) ([]byte, error)) error {
	return reply.InTurn(c, contentType, func(turn *fair.Turn) ([]byte, error) {
		s := x.Acquire().Metered(turn.Spend)
		defer s.Release()
		body, err := read(s)
		if !turn.Spend(0) {
			return nil, reply.Problem(http.StatusServiceUnavailable, "the request took more than %v", fair.TimeLimit)
		}
		return body, err
	})
}
