// Package hypercerts indexes Hypercerts' claims, their context and their funding.
// Certified turns it on, and builds its feed and notifications on it.
package hypercerts

import (
	"cmp"
	"embed"
	"iter"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/app"
	"endorsed/internal/app/seq"
	"endorsed/internal/graphql"
	"endorsed/internal/index"
	"endorsed/internal/record"
)

// Name is how another app asks for this one.
const Name = "hypercerts"

// The collections.
const (
	Activity        syntax.NSID = "org.hypercerts.claim.activity"
	contributorInfo syntax.NSID = "org.hypercerts.claim.contributorInformation"
	Project         syntax.NSID = "org.hypercerts.collection" // of any type
	Attachment      syntax.NSID = "org.hypercerts.context.attachment"
	Evaluation      syntax.NSID = "org.hypercerts.context.evaluation"
	Measurement     syntax.NSID = "org.hypercerts.context.measurement"
	receipt         syntax.NSID = "org.hypercerts.funding.receipt"
	Board           syntax.NSID = "org.hyperboards.board"
)

// About has the path at which each kind of context names the records that it is about.
var About = map[syntax.NSID]record.Path{Attachment: "subjects.uri", Evaluation: "subject.uri", Measurement: "subjects.uri"}

// searched is the text by which certified-app finds activities and collections.
var searched = []string{
	"title", "shortDescription", "description", "description.value", "description.blocks.block.plaintext",
	"workScope", "workScope.scope",
}

//go:embed lexicons
var lexicons embed.FS

// App describes the app.
func App() app.App {
	a := app.App{
		Name: Name, Part: true, Lexicons: lexicons,
		Traits: map[syntax.NSID]record.Traits{
			Activity:        activityTraits,
			contributorInfo: contributorTraits,
			Project:         {Search: searched, Relies: []record.Path{item}, Read: readWrapped},
			receipt:         receiptTraits,
		},
		Rules: map[syntax.NSID]index.Rules{
			Activity: {Reflag: reflagPairs(wrappers), Filters: []index.Filter{
				{Name: "contributor", Description: "As contributorDid, but an activity with over 200 contributors matches none.", Type: index.ByDID, Find: contributedTo},
				{Name: "contributorDid", Description: "A contributor, named by DID or by a contributorInformation record.", Type: index.ByDID, Find: naming},
			}},
			Project: {Reflag: reflagPairs(wrapped), Filters: []index.Filter{
				{Name: "itemUri", Description: "The AT URI of one of its items.", Type: index.ByKey, Paths: []record.Path{item}},
			}},
			receipt: receiptRules,
		},
		GraphQL: graphql.Extension{Fields: addReceiptFields},
	}
	for nsid, path := range About {
		a.Traits[nsid] = record.Traits{Relies: []record.Path{path}, Read: func(r *record.Reading) { r.AddOwners(path) }}
		a.Rules[nsid] = index.Rules{Filters: []index.Filter{
			{Name: "subjectUri", Description: "The AT URI of a record that it is about.", Type: index.ByKey, Paths: []record.Path{path}},
		}}
	}
	return a
}

const (
	// An activity that lists more contributors than this matches none of them.
	maxContributors = 200
	// leading is how many of them count as the first.
	leading = 100
)

// An activity names a contributor by a DID, which its lexicon takes as any text,
// or by a record that does.
const (
	contributorDID record.Path = "#contributor"
	contributorRef record.Path = "contributors.contributorIdentity.uri"
)

// Only an activity's first hundred contributors are notified, and which those are depends on records
// that may come later. So roster is a column that has them all in order, if there are more than the
// leading ones. It is crowded for an activity that has too many to match any.
const roster, crowded = "#roster", "crowded"

var activityTraits = record.Traits{
	Search:  searched,
	Relies:  []record.Path{contributorRef},
	Derived: []record.Derived{{Name: roster, Read: readRoster}},
	Read: func(r *record.Reading) {
		r.Each("contributors.contributorIdentity.identity", func(written string) { r.Add(contributorDID, asDID(written)) })
	},
}

var contributorTraits = record.Traits{
	Search: []string{"displayName"},
	Read:   func(r *record.Reading) { r.Add(contributorDID, asDID(r.Get("identifier").Str)) },
}

// asDID returns "" for anything but a DID: a stored handle proves nothing.
func asDID(written string) string {
	did, _ := syntax.ParseDID(written)
	return string(did)
}

func readRoster(r *record.Reading) string {
	switch count := r.Get("contributors.#").Int(); {
	case count <= leading:
		return ""
	case count > maxContributors:
		return crowded
	}
	var names []string
	for _, contributor := range r.Get("contributors").ForEach {
		identity := contributor.Get("contributorIdentity")
		names = append(names, cmp.Or(asDID(identity.Get("identity").Str), identity.Get("uri").Str))
	}
	return strings.Join(names, " ")
}

// ContributorPaths returns where an activity links the names of the contributors that count.
func ContributorPaths(activity index.Entry) []record.Path {
	if activity.Text(roster) == crowded {
		return nil
	}
	return []record.Path{contributorDID, contributorRef}
}

// NamesFor returns all that an activity can name an account by: its DID, and the records that give that.
func NamesFor(s *index.Snapshot, did string) []string {
	names := []string{did}
	for info := range s.Table(contributorInfo).Linking(contributorDID, did) {
		names = append(names, info.URI())
	}
	return names
}

// naming yields the activities that name any of some DIDs as a contributor, maybe twice.
func naming(s *index.Snapshot, dids []string) iter.Seq[index.Entry] {
	return seq.Each(dids, func(did string) iter.Seq[index.Entry] {
		return seq.Each(NamesFor(s, did), func(name string) iter.Seq[index.Entry] {
			if name == did {
				return s.Table(Activity).Linking(contributorDID, did)
			}
			return s.Table(Activity).Linking(contributorRef, name)
		})
	})
}

// contributedTo is naming without the crowded activities.
func contributedTo(s *index.Snapshot, dids []string) iter.Seq[index.Entry] {
	return seq.Filter(naming(s, dids), func(activity index.Entry) bool { return activity.Text(roster) != crowded })
}

// Leads reports whether one of an activity's contributors is among the first hundred accounts.
func Leads(activity index.Entry, did string) bool {
	ahead := map[string]bool{}
	for named := range strings.FieldsSeq(activity.Text(roster)) {
		if info := activity.Snapshot().Table(contributorInfo).Get(named); info.Exists() {
			named = info.Link(contributorDID)
		}
		if named == did {
			break
		}
		if strings.HasPrefix(named, "did:") {
			ahead[named] = true
		}
	}
	return len(ahead) < leading
}

const item record.Path = "items.itemIdentifier.uri"

// wraps links a project to the very version of each of its author's own activities that it lists.
const wraps record.Path = "#wraps"

// wrapWindow is how far apart in time such a pair may be.
const wrapWindow = time.Minute

func version(uri, cid string) string { return uri + " " + cid }

func readWrapped(r *record.Reading) {
	for _, each := range r.Get("items").ForEach {
		ref := record.Ref{URI: each.Get("itemIdentifier.uri").Str}
		if ref.DID() == r.Ref.DID() && ref.Collection() == Activity {
			r.Add(wraps, version(ref.URI, each.Get("itemIdentifier.cid").Str))
		}
	}
}

// certified-app writes an activity and a project for it in one step, and its feed shows them as one event.
// So the two are a pair if the project lists this version of the activity, and is less than a minute away.
const (
	// Unwrapped is the flag of an activity that is in no pair.
	Unwrapped index.Flag = "unwrapped"
	// Wrapping is the flag of a project that is in one.
	Wrapping index.Flag = "wrapping"
)

func wrappers(activity index.Entry) iter.Seq[index.Entry] {
	return activity.Snapshot().Table(Project).Linking(wraps, version(activity.URI(), string(activity.CID())))
}

// wrapped yields the visible activities whose current versions a project lists.
func wrapped(project index.Entry) iter.Seq[index.Entry] {
	return func(yield func(index.Entry) bool) {
		for target := range project.Links(wraps) {
			uri, cid, _ := strings.Cut(target, " ")
			activity := project.Snapshot().Table(Activity).Get(uri)
			if activity.Exists() && string(activity.CID()) == cid && !yield(activity) {
				return
			}
		}
	}
}

func reflagPair(e index.Entry, set index.SetFlag) {
	if e.Is(Project) {
		set(e, Wrapping, anyNear(e, wrapped(e)))
	} else {
		set(e, Unwrapped, !anyNear(e, wrappers(e)))
	}
}

// reflagPairs sets the flags of some records, and then once each those of the others that they may be or have been a pair with.
func reflagPairs(others func(index.Entry) iter.Seq[index.Entry]) func(*index.Snapshot, []index.Entry, index.SetFlag) {
	return func(_ *index.Snapshot, changed []index.Entry, set index.SetFlag) {
		affected := map[string]index.Entry{} // an entry as a key would be hashed whole
		for _, e := range changed {
			if e.Visible() {
				reflagPair(e, set)
			}
			for other := range others(e) {
				affected[other.URI()] = other
			}
		}
		for _, e := range affected {
			reflagPair(e, set)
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
