package cli

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/simnet/pdsnet"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/web/status"
)

func takedown(subject string) simnet.Label { return simnet.Label{URI: subject, Val: "!takedown"} }

func uriOf(a *pdsnet.Account, collection string) string {
	return fmt.Sprintf("at://%s/%s/k", a.DID, collection)
}

func TestATakedownHidesEverywhereUntilItEnds(t *testing.T) {
	s := newSite(t)
	labeler := declaredLabeler(t, s.Net)
	stays, account, records, brief := s.author("stays"), s.author("account"), s.author("records"), s.author("brief")
	daemon := s.serve("--labeler", labeler.DID)
	replica := testkit.Serve(t, s.env, "--read-only").Ready()
	s.expectEndorsers(stays, account, records, brief)

	expiring := takedown(string(brief.DID))
	expiring.Exp = time.Now().Add(time.Second).Format(time.RFC3339Nano)
	labeler.Emit(expiring, takedown(string(account.DID)), takedown(uriOf(records, endorsements)), takedown(uriOf(records, activities)))
	s.expectEndorsers(stays, brief)
	for _, d := range []*testkit.Daemon{daemon, replica} {
		expectTotals(t, d, 2, "orgHypercertsClaimActivity", `orgHypercertsClaimActivity(search: "reef")`, "fundAtGraphEndorse")
		expectTotals(t, d, 3, "networkCosmikCard")
		expectData(t, d, fmt.Sprintf(`{ actorProfile(did: %q) { did } orgHypercertsClaimActivityByUri(uri: %q) { uri } resolveRecord(uri: %[2]q) { cid reason } }`,
			account.DID, uriOf(records, activities)), `{"actorProfile":null,"orgHypercertsClaimActivityByUri":null,"resolveRecord":{"cid":null,"reason":"inactive"}}`)
	}

	// Neither an edit nor a command that names no labeler brings anything back.
	s.publish(records.Put(endorsements, "k", `{"subject":"https://fern.example/edited"}`))
	s.settle(daemon)
	s.job(words("backfill"), 0)
	s.job(words("verify"), 0)
	s.expectEndorsers(stays, brief)

	file, original := filepath.Join(t.TempDir(), "backup.jsonl"), s.redis
	expect(t, s.env, []string{"export", file}, 0)
	s.redis = testkit.StartRedis(t)
	expect(t, []string{"REDIS_URL=" + s.redis.URL}, []string{"import", file}, 0)
	s.expectEndorsers(stays, brief)
	s.redis = original

	negation := takedown(uriOf(records, endorsements))
	negation.Neg = true
	labeler.Emit(negation)
	s.expectEndorsers(stays, records, brief)

	daemon.Stop()
	daemon = s.serve()
	s.expectEndorsers(stays, account, records, brief)
	daemon.Stop()
	daemon = s.serve("--labeler", labeler.DID)
	s.expectEndorsers(stays, records, brief)

	// A second writer that names no labeler ends nothing for the first.
	dials := len(s.stream.Dials())
	second := s.serve()
	s.await(daemon, func(status.Report) bool { return len(s.stream.Dials()) > dials && s.stream.Connections() == 2 })
	second.Stop()
	labeler.Emit(takedown(string(stays.DID)))
	s.expectEndorsers(records, brief)
}
