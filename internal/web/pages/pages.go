// Package pages holds what people look at: the status page and the GraphQL
// explorer. Nothing is built or fetched, and users' text stays text.
package pages

import (
	"embed"
	"path"
)

// Policy is the Content-Security-Policy of all of it. With Trusted Types
// required, a browser refuses any script's attempt to parse a string as markup.
const Policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// GraphiQLPolicy is that of gqlgen's page, which holds no user's text and pins each file of its CDN by hash.
const GraphiQLPolicy = "default-src 'none'; script-src 'unsafe-inline' https://cdn.jsdelivr.net; " +
	"style-src 'unsafe-inline' https://cdn.jsdelivr.net; font-src data:; img-src 'self' data:; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

//go:embed assets
var assets embed.FS

// The system's own table of types is wrong for scripts on some machines.
var mediaTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// File returns a page, or a file that the pages use.
func File(name string) (body []byte, mediaType string, found bool) {
	body, err := assets.ReadFile("assets/" + name)
	return body, mediaTypes[path.Ext(name)], err == nil
}
