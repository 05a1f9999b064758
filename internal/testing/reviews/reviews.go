// Package reviews is an example of an app: reviews of any record.
package reviews

import (
	"embed"
	"net/http"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/labstack/echo/v4"

	"endorsed/internal/app"
	"endorsed/internal/graphql"
	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
	"endorsed/internal/record"
	"endorsed/internal/web/reply"
)

const (
	review  syntax.NSID = "com.example.review"
	subject record.Path = "subject.uri" // a strongRef in the lexicon, so it is linked already
)

//go:embed lexicons
var lexicons embed.FS

//go:embed openapi.json
var openAPI []byte

// App describes the app.
func App() app.App {
	about := index.Filter{Name: "about", Type: index.ByKey, Paths: []record.Path{subject}}
	return app.App{
		Name: "reviews", Lexicons: lexicons,
		Traits:  map[syntax.NSID]record.Traits{review: {Search: []string{"text"}}},
		Rules:   map[syntax.NSID]index.Rules{review: {Filters: []index.Filter{about}}},
		GraphQL: graphql.Extension{Fields: addFields},
		Routes:  routes, OpenAPI: openAPI,
	}
}

// count is a join: it reads links through a snapshot.
func count(s *index.Snapshot, uri string) (reviews int) {
	for range s.Table(review).Linking(subject, uri) {
		reviews++
	}
	return reviews
}

func addFields(b *graphql.Builder) {
	b.Extend(review, func(c *graphql.Collection) {
		c.Add("ofSubject: Int!", "How many reviews its subject has.", func(e index.Entry) engine.Value {
			return engine.Int(count(e.Snapshot(), e.Link(subject)))
		})
	})
}

func routes(host app.Host) ([]app.Route, error) {
	handle := func(c echo.Context) error {
		return app.Read(c, host.Index, echo.MIMEApplicationJSON, func(s *index.Snapshot) ([]byte, error) {
			return reply.Encode(count(s, c.QueryParam("uri")), nil)
		})
	}
	return []app.Route{{Method: http.MethodGet, Path: "/reviews/count", Handle: handle}}, nil
}
