package graphql_test

import (
	"net/http/httptest"
	"testing"

	"endorsed/internal/app"
	"endorsed/internal/graphql"
	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

func TestADocumentReadsOneSnapshotWhileWritesGoOn(t *testing.T) {
	r := startForum(t)
	save := func(index.Checkpoint) error { return nil }
	root := r.put(ana, posts, "root", `"text":"Old","tags":["old"]`)
	r.put(bo, likes, "1", `"subject":%v`, root)
	r.endorse(ana, "1", bo)
	testkit.Must(t, r.Index.Checkpoint(save))
	frames := [][]byte{
		r.create(ana, posts, "root", `{"text":"New","tags":["new"]}`), r.create(cy, likes, "1", `{"subject":%v,"createdAt":%q}`, root, root.createdAt),
		simnet.Delete(r.time.UnixMicro(), ana, awards, "1"),
	}
	// This field writes in the middle of its document, and has the files that were read replaced.
	writer := graphql.Extension{Fields: func(b *graphql.Builder) {
		b.Root("write: Int!", "Writes.", func(call *engine.Call) engine.Value {
			if err := r.TryFeed(call.Context, frames...); err != nil {
				return engine.Fail(err)
			}
			r.Index.Merge(call.Context, index.Thoroughly)
			return engine.Int(len(frames))
		})
	}}
	server, err := graphql.New(r.Index, append(app.Extensions(nodetest.Apps()), writer))
	testkit.Must(t, err)
	listener := httptest.NewServer(server)
	defer listener.Close()
	r.url = listener.URL

	fields := func(prefix string) string {
		return prefix + `0: comExamplePost { edges { node { text tags _value _backlinks { totalCount } } } }
		` + prefix + `1: comExampleLike { totalCount edges { node { subject { record { ... on ComExamplePost { tags } } } } } }
		` + prefix + `2: comExamplePostByUri(uri: "` + root.uri + `") { text }
		` + prefix + `3: _backlinks(target: "` + root.uri + `") { totalCount }
		` + prefix + `4: recordTimeline(where: {collection: {in: ["` + likes + `"]}}) { totalCount }
		` + prefix + `5: endorsementClosure(viewer: "@ana", degree: 1) { accounts { did } } `
	}
	during := r.ask(`{`+fields("before")+`write `+fields("after")+`}`, nil).has("write", `3`).Get("data")
	next := r.ask(`{`+fields("next")+`}`, nil).succeeds().Get("data")
	for _, n := range "012345" {
		before := during.Get("before" + string(n)).Raw
		testkit.Equal(t, "a field after the write", during.Get("after"+string(n)).Raw, before)
		if next.Get("next"+string(n)).Raw == before {
			t.Errorf("the next document still has %s", before)
		}
	}
}
