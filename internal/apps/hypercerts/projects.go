package hypercerts

import (
	"iter"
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

// An activity and a project of its author's are a pair if that lists this version of it, less than a minute away in time.
const (
	// Unwrapped is the flag of an activity that is in no pair.
	Unwrapped index.Flag = "unwrapped"
	// Wrapping is the flag of a project that is in one.
	Wrapping index.Flag = "wrapping"
)

func wrappers(activity index.Entry) iter.Seq[index.Entry] {
	return activity.Snapshot().Table(Project).Linking(wraps, version(activity.URI(), string(activity.CID())))
}

// wrapped yields the shown activities that a project lists the versions of.
func wrapped(project index.Entry) iter.Seq[index.Entry] {
	return func(yield func(index.Entry) bool) {
		for listed := range project.Links(wraps) {
			uri, cid, _ := strings.Cut(listed, " ")
			activity := project.Snapshot().Table(Activity).Get(uri)
			if activity.Exists() && string(activity.CID()) == cid && !yield(activity) {
				return
			}
		}
	}
}

func judgePair(e index.Entry, set index.SetFlag) {
	if e.Is(Project) {
		set(e, Wrapping, anyNear(e, wrapped(e)))
	} else {
		set(e, Unwrapped, !anyNear(e, wrappers(e)))
	}
}

// judgePairs judges some records, and then once each the others that they may be or have been a pair with.
func judgePairs(others func(index.Entry) iter.Seq[index.Entry]) func(*index.Snapshot, []index.Entry, index.SetFlag) {
	return func(_ *index.Snapshot, changed []index.Entry, set index.SetFlag) {
		swayed := map[string]index.Entry{} // an entry as a key would be hashed whole
		for _, e := range changed {
			if e.Visible() {
				judgePair(e, set)
			}
			for other := range others(e) {
				swayed[other.URI()] = other
			}
		}
		for _, e := range swayed {
			judgePair(e, set)
		}
	}
}

func anyNear(e index.Entry, others iter.Seq[index.Entry]) bool {
	for other := range others {
		if max(e.SortAt()-other.SortAt(), other.SortAt()-e.SortAt()) < wrapWindow.Microseconds() {
			return true
		}
	}
	return false
}
