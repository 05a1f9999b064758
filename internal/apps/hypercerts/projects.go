package hypercerts

import (
	"strings"
	"time"

	"endorsed/internal/index"
	"endorsed/internal/record"
)

const item record.Path = "items.itemIdentifier.uri"

// wraps links a project to the very version of each of its author's own activities that it lists.
const wraps record.Path = "#wraps"

// wrapWindow is how far apart in time such a pair may be.
const wrapWindow = time.Minute

func version(uri, cid string) string { return uri + " " + cid }

func readWrapped(r *record.Reading) {
	for _, listed := range r.Get("items").ForEach {
		ref := record.Ref{URI: listed.Get("itemIdentifier.uri").Str}
		if ref.DID() == r.Ref.DID() && ref.Collection() == Activity {
			r.Add(wraps, version(ref.URI, listed.Get("itemIdentifier.cid").Str))
		}
	}
}

// Wrapped reports whether a project of an activity's author lists this version
// of it, less than a minute away in time.
func Wrapped(activity index.Entry) bool {
	for project := range activity.Snapshot().Table(Project).Linking(wraps, version(activity.URI(), string(activity.CID()))) {
		if near(project, activity) {
			return true
		}
	}
	return false
}

// Wraps reports whether a project is the other half of such a pair.
func Wraps(project index.Entry) bool {
	for listed := range project.Links(wraps) {
		uri, cid, _ := strings.Cut(listed, " ")
		activity := project.Snapshot().Table(Activity).Get(uri)
		if activity.Exists() && string(activity.CID()) == cid && near(project, activity) {
			return true
		}
	}
	return false
}

func near(a, b index.Entry) bool {
	return max(a.SortAt()-b.SortAt(), b.SortAt()-a.SortAt()) < wrapWindow.Microseconds()
}
