package atfund

import (
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index"
	"endorsed/internal/record"
	"endorsed/normalize"
)

// readDependency links the subject in a property. One that is no subject is still served.
func readDependency(property string) func(*record.Reading) {
	return func(r *record.Reading) {
		if key, err := normalize.Subject(r.Get(property).Str); err == nil {
			r.Add(dependsOn, key)
		}
	}
}

func writtenDependency(e index.Entry) string {
	if e.Is(legacyDependencies) {
		return strings.TrimSpace(e.Text("uri"))
	}
	return strings.TrimSpace(e.Text("subject"))
}

// dependenciesOf returns an account's current dependencies or, if it has none, its earlier ones.
func dependenciesOf(s *index.Snapshot, did string) (records []index.Entry) {
	from := dependencies
	if !hasCurrentDependency(s, did) {
		from = legacyDependencies
	}
	for e := range s.Table(from).By(did) {
		if writtenDependency(e) != "" {
			records = append(records, e)
		}
	}
	return records
}

func hasCurrentDependency(s *index.Snapshot, did string) bool {
	for e := range s.Table(dependencies).By(did) {
		if writtenDependency(e) != "" {
			return true
		}
	}
	return false
}

// dependentsOf returns, in order, the accounts whose dependenciesOf have any of some keys.
func dependentsOf(s *index.Snapshot, keys []string) []string {
	authors := func(nsid syntax.NSID) (dids []string) {
		for _, key := range keys {
			for e := range s.Table(nsid).Linking(dependsOn, key) {
				dids = append(dids, e.DID())
			}
		}
		slices.Sort(dids)
		return slices.Compact(dids)
	}
	earlier := slices.DeleteFunc(authors(legacyDependencies), func(did string) bool { return hasCurrentDependency(s, did) })
	dids := append(authors(dependencies), earlier...)
	slices.Sort(dids)
	return dids
}
