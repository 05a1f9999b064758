package view_test

import (
	"github.com/bluesky-social/indigo/atproto/syntax"

	"fmt"
	"maps"
	"slices"
	"testing"

	"endorsed/internal/app"
	"endorsed/internal/index"
	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/view"
)

// audit returns the members that each key lacks and should not have.
func (r *rig) audit() (drifts map[string]string, parts int) {
	r.t.Helper()
	drifts = map[string]string{}
	_, err := r.AuditKeys(r.t.Context(), view.Audit{Found: func(_ *index.KeyKind, drift record.Drift) error {
		drifts[drift.String()] += fmt.Sprint(drift.Missing, drift.Extra)
		parts++
		return nil
	}})
	testkit.Must(r.t, err)
	return drifts, parts
}

func (r *rig) sadd(key string, members ...string) {
	r.t.Helper()
	testkit.Must(r.t, r.redis.SAdd(r.t.Context(), "endorse:"+key, members).Err())
}

func TestAnAuditFindsDriftButNotACommitThatTheViewLacked(t *testing.T) {
	r := start(t, nodetest.Catalog(), endorsement(a, fern))
	r.sadd("dids:"+fern, c)
	r.sadd("by:"+a, fern)
	r.sadd("by:"+c, fern)
	r.put(endorsement(b, moss))
	r.sadd("dids:"+moss, b)
	r.sadd("by:"+b, moss)
	drifts, _ := r.audit()
	testkit.Equal(t, "drifts", drifts, map[string]string{"dids:" + fern: "[" + a + "] [" + c + "]", "by:" + c: "[] [" + fern + "]"})
}

func TestTheDriftOfALargeKeyComesInParts(t *testing.T) {
	var rows []record.Row
	for n := range 3000 {
		rows = append(rows, row(a, "fund.at.graph.endorse", fmt.Sprintf(`{"subject":"did:web:%0400d"}`, n)))
		rows[n] = withKey(rows[n].(record.Record), fmt.Sprint("k", n))
	}
	r := start(t, nodetest.Catalog(), rows...)
	for key, members := range nodetest.KeysOf(r.Index) {
		r.sadd(key, slices.Collect(maps.Keys(members))...)
	}
	drifts, _ := r.audit()
	testkit.Equal(t, "drifts of sound keys", drifts, map[string]string{})
	testkit.Must(t, r.redis.Del(t.Context(), "endorse:by:"+a).Err())
	r.sadd("by:"+a, simnet.DID(9))
	drifts, parts := r.audit()
	testkit.Equal(t, "keys, and parts of a thousand members", []int{len(drifts), parts}, []int{1, 4})
}

func withKey(r record.Record, rkey string) record.Record {
	r.Ref = record.NewRef(r.DID(), r.Collection(), syntax.RecordKey(rkey))
	return r
}

func TestACatalogWithoutKeysAuditsNothing(t *testing.T) {
	r := start(t, nodetest.CatalogOf(app.Choice{Apps: []string{"semble"}}))
	r.sadd("dids:"+fern, a)
	commands := r.cost(func() {
		drifts, _ := r.audit()
		testkit.Equal(t, "drifts", drifts, map[string]string{})
	})
	testkit.Equal(t, "commands", commands, 0)
}
