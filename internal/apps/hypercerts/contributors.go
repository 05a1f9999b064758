package hypercerts

import (
	"cmp"
	"iter"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index"
	"endorsed/internal/record"
)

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

// roster is the column that has, for an activity with more than the leading
// contributors, all of them in order, or else crowded.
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

var contributorPaths = []record.Path{contributorDID, contributorRef}

// ContributorPaths returns where an activity links the names of the contributors that count.
func ContributorPaths(activity index.Entry) []record.Path {
	if activity.Text(roster) == crowded {
		return nil
	}
	return contributorPaths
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
	activities := s.Table(Activity)
	return func(yield func(index.Entry) bool) {
		for _, did := range dids {
			path := contributorDID // for the first name, which is the DID itself
			for _, name := range NamesFor(s, did) {
				for activity := range activities.Linking(path, name) {
					if !yield(activity) {
						return
					}
				}
				path = contributorRef
			}
		}
	}
}

// contributedTo is naming without the crowded activities.
func contributedTo(s *index.Snapshot, dids []string) iter.Seq[index.Entry] {
	return func(yield func(index.Entry) bool) {
		for activity := range naming(s, dids) {
			if activity.Text(roster) != crowded && !yield(activity) {
				return
			}
		}
	}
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
