// Package web holds what people look at: the status page, the GraphQL explorer
// and the badge. Nothing is built or fetched, and users' text stays text.
package web

// Policy is the Content-Security-Policy of all of it. With Trusted Types
// required, a browser refuses any script's attempt to parse a string as markup.
const Policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
