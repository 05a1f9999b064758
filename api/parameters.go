package api

import (
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/labstack/echo/v4"
	"github.com/tidwall/gjson"

	"endorsed/internal/web/reply"
)

// cacheBuster is what jQuery and its like add to any URL. It is no misspelling of anything.
const cacheBuster = "_"

// An operation is a method at a path, which is spelled as the router spells it.
type operation struct{ method, path string }

// A parameter is one that an operation reads from its URL.
type parameter struct{ repeats bool }

// parameters has an operation's, by name.
type parameters map[string]parameter

// checkParameters refuses a URL of which a route would pass over some part, and so answer another
// question than was asked. The OpenAPI document says what each route reads, so the two cannot drift
// apart. It marks those whose URLs other people's software adds to with x-ignores-other-parameters.
func checkParameters(document []byte) echo.MiddlewareFunc {
	checked := documentedParameters(gjson.ParseBytes(document))
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			asked := operation{c.Request().Method, c.Path()}
			if asked.method == http.MethodHead {
				asked.method = http.MethodGet
			}
			if known, strict := checked[asked]; strict {
				if err := known.check(c.QueryString()); err != nil {
					return err
				}
			}
			return next(c)
		}
	}
}

func documentedParameters(document gjson.Result) map[operation]parameters {
	routerPath, byOperation := strings.NewReplacer("{", ":", "}", ""), map[operation]parameters{}
	for path, item := range document.Get("paths").Map() {
		for method, described := range item.Map() {
			if !described.IsObject() || described.Get("x-ignores-other-parameters").Bool() {
				continue
			}
			known := parameters{}
			for _, p := range slices.Concat(item.Get("parameters").Array(), described.Get("parameters").Array()) {
				if name, shared := strings.CutPrefix(p.Get("$ref").Str, "#/components/parameters/"); shared {
					p = document.Get("components.parameters").Map()[name]
				}
				if p.Get("in").Str == "query" {
					known[p.Get("name").Str] = parameter{repeats: p.Get("schema.type").Str == "array"}
				}
			}
			byOperation[operation{strings.ToUpper(method), routerPath.Replace(path)}] = known
		}
	}
	return byOperation
}

func (known parameters) check(query string) error {
	given, err := url.ParseQuery(query)
	if err != nil { // the handlers would go on without the part that is malformed
		return reply.BadRequest("the URL's parameters cannot be read: %v", err)
	}
	delete(given, cacheBuster)
	for _, name := range slices.Sorted(maps.Keys(given)) {
		switch p, isKnown := known[name]; {
		case len(known) == 0:
			return reply.BadRequest("unknown parameter %.100q; this route takes none in its URL", name)
		case !isKnown:
			return reply.BadRequest("unknown parameter %.100q; this route takes %s", name, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		case len(given[name]) > 1 && !p.repeats:
			return reply.BadRequest("parameter %q is given more than once", name)
		}
	}
	return nil
}
