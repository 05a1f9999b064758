// Package atfund indexes at.fund's endorsements. Each puts its author in the
// public set of its subject, and the routes answer from those sets.
package atfund

import (
	"embed"
	"fmt"
	"net/http"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/tidwall/gjson"

	"endorsed/internal/app"
	"endorsed/internal/graphql"
	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
	"endorsed/internal/lexicon"
	"endorsed/internal/record"
	"endorsed/normalize"
)

// Name is the app's name in --apps.
const Name = "atfund"

// The first collection of endorsements, and the current one.
const (
	legacy  syntax.NSID = "fund.at.endorse"
	current syntax.NSID = "fund.at.graph.endorse"
)

//go:embed lexicons
var lexicons embed.FS

//go:embed openapi.json
var openAPI []byte

// App describes the app.
func App() app.App {
	rules := index.Rules{Filters: []index.Filter{{
		Name: "endorsedSubject", Description: "The endorsed subject, in any spelling.",
		Type: index.ByKey, Key: normalize.Subject, Paths: []record.Path{record.Member},
	}}}
	return app.App{
		Name: Name, Lexicons: lexicons,
		Traits: map[syntax.NSID]record.Traits{
			legacy:  {Set: subjectIn("uri"), Search: []string{"uri"}},
			current: {Set: subjectIn("subject"), Search: []string{"subject"}},
		},
		Rules:   map[syntax.NSID]index.Rules{legacy: rules, current: rules},
		GraphQL: graphql.Extension{Fields: addFields},
		Routes:  routes, OpenAPI: openAPI,
	}
}

// subjectIn takes `subject`, else `uri`, in either collection, as at.fund does.
// A record with neither is told of the one that its lexicon declares.
func subjectIn(declared string) func(raw string) (string, error) {
	return func(raw string) (string, error) {
		for _, name := range [...]string{"subject", "uri"} {
			if written := gjson.Get(raw, name); written.Type != gjson.Null {
				return subjectOf(name, written)
			}
		}
		return "", fmt.Errorf("property %q is missing", declared)
	}
}

func subjectOf(property string, written gjson.Result) (string, error) {
	if written.Type != gjson.String {
		return "", fmt.Errorf("property %q is not a string", property)
	}
	subject, err := normalize.Subject(written.Str)
	if err != nil {
		return "", fmt.Errorf("property %q cannot be endorsed: %w", property, err)
	}
	return subject, nil
}

func addFields(b *graphql.Builder) {
	extend := func(c *graphql.Collection) {
		c.Add("endorsedSubject: String!", "The endorsed DID or hostname, normalised.", func(e index.Entry) engine.Value {
			return engine.String(e.Link(record.Member))
		})
		if c.Column("subject") < 0 {
			c.Add("subject: String", "The record's own uri property, as written.", c.Scalar("uri", lexicon.String))
		}
	}
	b.Extend(legacy, extend)
	b.Extend(current, extend)
}

type server struct{ app.Host }

func routes(host app.Host) ([]app.Route, error) {
	s := &server{host}
	return []app.Route{
		{Method: http.MethodGet, Path: "/endorsements", Handle: s.endorsers},
		{Method: http.MethodGet, Path: "/endorsements/by", Handle: s.endorsedBy},
		{Method: http.MethodGet, Path: "/endorsements/top", Handle: s.mostEndorsed},
		{Method: http.MethodGet, Path: "/endorsements/badge.svg", Handle: s.badge},
		{Method: http.MethodPost, Path: "/endorsements/counts", Handle: s.counts},
	}, nil
}
