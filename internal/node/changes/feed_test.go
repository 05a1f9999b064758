package changes_test

import (
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/node"
	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/testkit"
	"endorsed/store"
)

func TestTheTextOfADeletedRecordInALogOfFormat1IsNotServed(t *testing.T) {
	const did, collection = "did:web:a.example", "org.hypercerts.claim.activity"
	n := nodetest.Start(t, node.Config{})
	n.MustCommit(record.Enqueue{DID: did})
	reader := n.Changes().Reader(t.Context(), n.Changes().Now(), map[syntax.NSID]bool{collection: true}, false)
	head, _ := n.Head()
	_, err := n.Store.Commit(t.Context(), store.Commit{After: head, Events: []record.Event{{
		Op: record.Delete, Ref: record.NewRef(did, collection, "k"), Rev: "3mbdzln7ds222", CID: "bafyreiexample",
		Removed: `{"title":"my secret","createdAt":"2026-01-01T00:00:00Z"}`,
	}}})
	testkit.Must(t, err)
	testkit.Must(t, n.CatchUp(t.Context()))
	got, _, err := reader.Next()
	testkit.Must(t, err)
	if len(got) != 1 || got[0].Cause != record.AuthorDeleted || strings.Contains(got[0].Removed, "secret") || !strings.Contains(got[0].Removed, "createdAt") {
		t.Errorf("got %+v", got)
	}
}
