// Package apps is the list of the built-in apps. Each is a folder below this one.
package apps

import (
	"endorsed/internal/app"
	"endorsed/internal/apps/atfund"
	"endorsed/internal/apps/bsky"
	"endorsed/internal/apps/certified"
	"endorsed/internal/apps/hypercerts"
	"endorsed/internal/apps/semble"
)

// All returns every app, with Semble's collections under a prefix that semble.ParsePrefix gave.
func All(semblePrefix string) []app.App {
	return []app.App{
		atfund.App(),
		bsky.App(),
		certified.App(),
		hypercerts.App(),
		semble.App(semblePrefix),
	}
}
