package cli

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"endorsed/internal/testing/testkit"
)

func TestSeveralFoldersAreNamedAsPeopleTypeThem(t *testing.T) {
	t.Parallel()
	first, second := lexiconFolder(t, "first", "com.example.post"), lexiconFolder(t, "second", "org.example.like")
	withComma := lexiconFolder(t, "posts, likes", "com.example.post", "org.example.like")
	for _, c := range []struct{ env, args []string }{
		{nil, []string{"--lexicons", first, "--lexicons", second}},
		{nil, []string{"--lexicons", first + "," + second}},
		{nil, []string{"--lexicons", withComma, "--lexicons", ""}},
		{[]string{"ENDORSED_LEXICONS=" + first + ", " + second + ",", "ENDORSED_COLLECTIONS= com.* ,org.example.like"}, nil},
	} {
		expect(t, c.env, append(words("schema --apps None"), c.args...), 0, "comExamplePost(", "orgExampleLike(")
	}
	expect(t, nil, []string{"schema", "--apps", "none", "--lexicons", lexiconFolder(t, "vendored", "app.bsky.feed.post")}, 0, "nothing is indexed")
}

func TestTheLastFolderCountsEvenIfItWasNamedBefore(t *testing.T) {
	t.Parallel()
	const document = `{"lexicon":1,"id":"com.example.post","defs":{"main":{"type":"record","record":{"type":"object","properties":{}}}}}`
	withText, bare := lexiconFolder(t, "with-text", "com.example.post"), testkit.Lexicons(t, document)
	env := []string{"ENDORSED_LEXICONS=" + withText + "," + bare + "," + withText}
	expect(t, env, words("schema --apps none"), 0, "text: String")
}

func TestAKnownOnlyCollectionIsKeptForKnownAuthorsAlone(t *testing.T) {
	const statuses, posts = "com.example.status", "app.bsky.feed.post"
	s := newSite(t)
	choice := []string{"--apps", "none", "--lexicons", lexiconFolder(t, "lexicons", statuses, posts), "--known-only", "app.bsky.*"}
	s.Relay.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if r.URL.Query().Get("collection") == posts {
			t.Error("the relay was asked for everyone who posts")
		}
		return false
	})
	member, stranger := s.NewAccount(s.pds, "member.test"), s.NewAccount(s.pds, "stranger.test")
	d := s.serve(append(choice, "--auto-backfill")...)
	s.publish(stranger.Put(posts, "1", `{"text":"unheard"}`), member.Put(posts, "1", `{"text":"before"}`))
	s.settle(d)
	expectTotals(t, d, 0, "appBskyFeedPost")

	s.publish(member.Put(statuses, "1", `{}`), member.Put(posts, "2", `{"text":"after"}`))
	expectData(t, d, `{ appBskyFeedPost(sortBy: text) { edges { node { text } } } }`,
		`{"appBskyFeedPost":{"edges":[{"node":{"text":"before"}},{"node":{"text":"after"}}]}}`)

	member.Delete(posts, "1") // the stream misses it
	job := func(command string) []string {
		return slices.Concat(words(command+" --discover --did "+string(stranger.DID)), choice)
	}
	s.job(job("verify"), 1, "gone")
	s.job(job("backfill"), 0, "0 added, 0 updated, 1 removed")
	s.job(job("verify"), 0)
	if keys := s.redis.Keys(t.Context(), "*"+string(stranger.DID)+"*").Val(); len(keys) > 0 || strings.Contains(d.Log(), "WARN") {
		t.Errorf("the stranger left %v, and the log is:\n%s", keys, d.Log())
	}
}
