package faults

import (
	"fmt"
	"testing"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

// A release that builds in more collections finds the store as a daemon with more apps does.
func TestCompleteGoesUntilNewCollectionsAreRead(t *testing.T) {
	r, people := newEndorsers(t)
	const like = "app.certified.feed.like"
	liked := "at://" + simnet.DID(0) + "/org.hypercerts.claim.activity/k"
	body := fmt.Sprintf(`{"subject":{"uri":%q,"cid":%q},"createdAt":"2026-01-01T00:00:00Z"}`, liked, simnet.CID(nil))
	people.accounts[0].Put(like, "k", body)                          // in a repo that will not have changed
	people.NewAccount(people.pds, "liker.test").Put(like, "k", body) // known to the relay alone
	earlier := r.backfiller(people, "--apps", "atfund")
	r.completes(12, earlier)
	earlier.Stop()

	release := hold(t, people.pds)
	daemon := r.backfiller(people)
	r.incomplete(daemon)
	release()
	r.completes(12, daemon)
	var reply struct {
		Data struct {
			Likes struct {
				TotalCount int `json:"totalCount"`
			} `json:"likes"`
		} `json:"data"`
	}
	r.must(daemon.Post("/graphql", `{"query":"{ likes: appCertifiedFeedLike { totalCount } }"}`, &reply))
	testkit.Equal(t, "likes", reply.Data.Likes.TotalCount, 2)
}
