// Package atfund indexes at.fund's endorsements and funding records. An endorsement
// puts its author in the public set of its subject, and most routes answer from those sets.
package atfund

import (
	"embed"
	"fmt"
	"net/http"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/labstack/echo/v4"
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

// The collections in which a steward describes its funding. Their lexicons here have no limits of
// length, and no formats for a channel's address or a plan's channels: at.fund writes past them.
const (
	declarations          syntax.NSID = "fund.at.actor.declaration"
	contributeLinks       syntax.NSID = "fund.at.funding.contribute"
	channels              syntax.NSID = "fund.at.funding.channel"
	plans                 syntax.NSID = "fund.at.funding.plan"
	dependencies          syntax.NSID = "fund.at.graph.dependency"
	legacyContributeLinks syntax.NSID = "fund.at.contribute"
	legacyDependencies    syntax.NSID = "fund.at.dependency"
)

// The links that /funding reads.
const (
	dependsOn   record.Path = "#dependsOn"
	planChannel record.Path = "#channel"
)

//go:embed lexicons
var lexicons embed.FS

//go:embed openapi.json
var openAPI []byte

// App describes the app.
func App() app.App {
	endorsing := func(nsid syntax.NSID) index.Rules {
		filter := subjectFilter("endorsedSubject", "The endorsed subject, in any spelling.", nsid, record.Subject)
		return index.Rules{Filters: []index.Filter{filter}, Counter: endorsements}
	}
	depending := func(nsid syntax.NSID) index.Rules {
		filter := subjectFilter("dependsOn", "The subject that is depended on, in any spelling.", nsid, dependsOn)
		return index.Rules{Filters: []index.Filter{filter}}
	}
	return app.App{
		Name: Name, Lexicons: lexicons,
		Traits: map[syntax.NSID]record.Traits{
			legacy:             {Subject: subjectIn("uri"), Search: []string{"uri"}},
			current:            {Subject: subjectIn("subject"), Search: []string{"subject"}},
			legacyDependencies: {Read: readDependency("uri")},
			dependencies:       {Read: readDependency("subject")},
			plans:              {Read: readChannels},
		},
		Rules: map[syntax.NSID]index.Rules{
			legacy: endorsing(legacy), current: endorsing(current),
			legacyDependencies: depending(legacyDependencies), dependencies: depending(dependencies),
		},
		Keys:    []*index.KeyKind{endorserKeys, endorsedKeys},
		GraphQL: graphql.Extension{Fields: addFields},
		Routes:  routes, OpenAPI: openAPI,
	}
}

func readChannels(r *record.Reading) {
	r.Each("channels", func(channel string) { r.Add(planChannel, channel) })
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
			return engine.String(e.Link(record.Subject))
		})
		if c.Column("subject") < 0 {
			c.Add("subject: String", "The record's own uri property, as written.", c.Scalar("uri", lexicon.String))
		}
	}
	b.Extend(legacy, extend)
	b.Extend(current, extend)
}

func routes(host app.Host) ([]app.Route, error) {
	route := func(method, path string, handle func(*request) error) app.Route {
		return app.Route{Method: method, Path: path, Handle: func(c echo.Context) error { return handle(newRequest(c, host)) }}
	}
	return []app.Route{
		route(http.MethodGet, "/endorsements", (*request).endorsers),
		route(http.MethodGet, "/endorsements/by", (*request).endorsedBy),
		route(http.MethodGet, "/endorsements/top", (*request).mostEndorsed),
		route(http.MethodGet, "/endorsements/badge.svg", (*request).badge),
		route(http.MethodPost, "/endorsements/counts", (*request).counts),
		route(http.MethodGet, "/endorsements/network", (*request).network),
		route(http.MethodPost, "/endorsements/network", (*request).network),
		route(http.MethodGet, "/funding", (*request).funding),
	}, nil
}
