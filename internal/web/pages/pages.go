// Package pages holds what people look at: the status page, the GraphQL explorer and GraphiQL's frame. They are
// plain files with no build step. The first two fetch nothing from elsewhere, and all use relative addresses, so
// that they work under a proxy's prefix.
//
// Users' text stays text for two reasons. The scripts make elements only through dom.js, and Policy has the
// browser refuse any attempt to parse a string as markup.
//
// No page may be a template. With text/template in the program the linker has to keep every exported method,
// which makes the binary a third larger.
package pages

import (
	"embed"
	"path"
)

const basePolicy = "default-src 'none'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "

// Policy is the Content-Security-Policy of every file but GraphiQL's page.
const Policy = basePolicy + "script-src 'self'; style-src 'self'; img-src 'self'; require-trusted-types-for 'script'"

// graphiQLPolicy allows the four files that graphiql.html pins by hash. GraphiQL writes its own markup and styles.
const graphiQLPolicy = basePolicy + "font-src data:; img-src 'self' data:; " +
	"style-src 'unsafe-inline' https://cdn.jsdelivr.net/npm/graphiql@4.1.2/graphiql.min.css; " +
	"script-src 'self' https://cdn.jsdelivr.net/npm/graphiql@4.1.2/graphiql.min.js " +
	"https://cdn.jsdelivr.net/npm/react@18.2.0/umd/react.production.min.js " +
	"https://cdn.jsdelivr.net/npm/react-dom@18.2.0/umd/react-dom.production.min.js"

//go:embed assets
var assets embed.FS

// The system's own table of types is wrong for scripts on some machines.
var mediaTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// File returns a page, or a file that the pages use, with the Content-Security-Policy to send it under.
// Its body is nil if there is no such file.
func File(name string) (body []byte, mediaType, policy string) {
	body, _ = assets.ReadFile("assets/" + name)
	policy = Policy
	if name == "graphiql.html" {
		policy = graphiQLPolicy
	}
	return body, mediaTypes[path.Ext(name)], policy
}
