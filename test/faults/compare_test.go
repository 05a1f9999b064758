package faults

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"reflect"
	"slices"

	"endorsed/internal/testing/promised"
	"endorsed/internal/testing/testkit"
	"endorsed/normalize"
)

// finish sends the rest of the history, and holds everything to the model.
func (r *rig) finish(live ...*testkit.Daemon) {
	r.Helper()
	r.send(len(r.unsent))
	r.agree(live...)
}

// agree waits until each live daemon and the public sets equal the model. A fresh
// boot then has to equal it at once, and every public key has to follow from its answers.
func (r *rig) agree(live ...*testkit.Daemon) {
	r.Helper()
	r.agreeLive(live...)
	sets := r.endorsements()
	if len(sets) == 0 {
		r.Fatal("the model has no endorsements")
	}
	testkit.Eventually(r, func() error { return same("Redis", r.redis.Sets, sets) })
	fresh := r.replica()
	r.must(r.check(fresh))
	testkit.Eventually(r, func() error { return r.checkKeys(fresh) })
	fresh.Kill()
}

func (r *rig) agreeLive(live ...*testkit.Daemon) {
	r.Helper()
	for _, daemon := range live {
		r.caughtUp(daemon)
		testkit.Eventually(r, func() error { return r.check(daemon) })
	}
}

func (r *rig) check(d *testkit.Daemon) error {
	return cmp.Or(same(d.URL, endorsementsOf(d), r.endorsements()), same(d.URL, recordsOf(d), r.model.Records()))
}

// checkKeys holds every public key to a daemon's answers.
func (r *rig) checkKeys(d *testkit.Daemon) error {
	held, err := r.redis.PublicKeys()
	if err != nil {
		return err
	}
	return r.compareKeys(d, held)
}

func (r *rig) compareKeys(d *testkit.Daemon, held promised.Keys) error {
	rows, err := r.redis.Keys(r.Context(), r.redis.Prefix+"db:row:[al]:*").Result()
	if err != nil {
		return err
	}
	want, err := promised.By(d.URL, promised.Subjects(rows), promised.Kinds...)
	return cmp.Or(err, promised.Compare(held, want))
}

func (r *rig) endorsements() map[string][]string { return r.model.Endorsements(normalize.Subject) }

// same names the first key at which what is read differs from want.
func same[V any](who string, read func() (map[string]V, error), want map[string]V) error {
	got, err := read()
	if err != nil {
		return err
	}
	for _, key := range slices.Concat(slices.Sorted(maps.Keys(want)), slices.Sorted(maps.Keys(got))) {
		if !reflect.DeepEqual(got[key], want[key]) {
			return fmt.Errorf("%s has %d keys and the model %d; at %s it has %v, want %v", who, len(got), len(want), key, got[key], want[key])
		}
	}
	return nil
}

// endorsementsOf reads the endorsers of every subject.
func endorsementsOf(d *testkit.Daemon) func() (map[string][]string, error) {
	return func() (map[string][]string, error) {
		var top struct{ Subjects []struct{ Subject string } }
		if err := d.Get("/endorsements/top?limit=1000", &top); err != nil {
			return nil, err
		}
		sets := map[string][]string{}
		for _, ranked := range top.Subjects {
			var page struct{ Endorsers []string }
			if err := d.Get("/endorsements?limit=1000&subject="+url.QueryEscape(ranked.Subject), &page); err != nil {
				return nil, err
			}
			sets[ranked.Subject] = page.Endorsers
		}
		return sets, nil
	}
}

var listings = []string{
	"orgHypercertsClaimActivity", "orgHypercertsCollection", "appCertifiedBadgeDefinition", "appCertifiedBadgeAward",
	"appCertifiedBadgeResponse", "appCertifiedActorProfile", "appCertifiedGraphFollow", "fundAtEndorse",
}

// recordsOf pages through every record for its CID. A nested value makes the daemon read an activity's body too.
func recordsOf(d *testkit.Daemon) func() (map[string]string, error) {
	return func() (map[string]string, error) {
		cids := map[string]string{}
		for _, listing := range listings {
			field := "createdAt"
			if listing == "orgHypercertsClaimActivity" {
				field = "contributors { contributionWeight }"
			}
			for after, more := "null", true; more; {
				var reply struct {
					Errors []struct{ Message string }
					Data   struct {
						Page struct {
							Edges    []struct{ Node struct{ URI, CID string } }
							PageInfo struct {
								HasNextPage bool
								EndCursor   string
							}
						}
					}
				}
				query := fmt.Sprintf(`{ page: %s(first: 100, after: %s) {
					edges { node { uri cid %s } } pageInfo { hasNextPage endCursor } } }`, listing, after, field)
				if err := d.Post("/graphql", fmt.Sprintf(`{"query":%q}`, query), &reply); err != nil {
					return nil, err
				}
				if len(reply.Errors) > 0 {
					return nil, fmt.Errorf("%s: %v", listing, reply.Errors)
				}
				page := reply.Data.Page
				for _, edge := range page.Edges {
					cids[edge.Node.URI] = edge.Node.CID
				}
				after, more = fmt.Sprintf("%q", page.PageInfo.EndCursor), page.PageInfo.HasNextPage
			}
		}
		return cids, nil
	}
}
