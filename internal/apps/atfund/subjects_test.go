package atfund_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"endorsed/internal/node"
	"endorsed/internal/testing/apitest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
	"endorsed/normalize"
)

// oddSpellings returns subjects of which many have a key that does not normalise to itself.
func oddSpellings(random *rand.Rand) []string {
	spellings := []string{
		"a.example", "https://a.example./", "a.example...", "..", "http://[::1]", "a.example\t.", "a.example\u00a0.",
		strings.Repeat("İ", 1000), "ipfs://" + strings.Repeat("ü", 1000), "https://" + strings.Repeat("㌀。", 330),
	}
	starts := []string{"", "", "https://", "at://", "did:"}
	pieces := []string{"a", "A.example", ".", ".", "\t", "\u3000", "\ufeff", "İ", "Σ", "ü", "%2e", "%41", "。", "[::A]", "0x7f", ":80", "/", "+", "&", "\x00", `"`}
	for len(spellings) < 300 {
		spelling := starts[random.IntN(len(starts))]
		for range random.IntN(4) {
			spelling += pieces[random.IntN(len(pieces))]
		}
		spelling += pieces[random.IntN(len(pieces))] + strings.Repeat(".", random.IntN(3))
		if _, err := normalize.Subject(spelling); err == nil {
			spellings = append(spellings, spelling)
		}
	}
	return spellings
}

func TestEveryPrintedSubjectFindsItsOwnSet(t *testing.T) {
	r, spellings := apitest.Start(t, node.Config{}), oddSpellings(rand.New(rand.NewPCG(16, 1)))
	endorsers := func(subject string) listedSubject {
		return apitest.Decoded[listedSubject](r.Ask("GET /endorsements?limit=1000&subject="+url.QueryEscape(subject), ""))
	}
	var frames [][]byte
	for n, spelling := range spellings[:len(spellings)*2/3] { // the rest are asked for while their sets may be empty
		body := fmt.Sprintf(`{"subject":%s}`, asJSON(spelling))
		frames = append(frames, simnet.Create(second(n), simnet.DID(n), endorsements, "k", body), simnet.Create(second(n), simnet.DID(n), dependencies, "k", body))
	}
	r.Feed(frames...)

	sets, odd := r.Node.Sets(), 0
	top := apitest.Decoded[subjectList](r.Ask("GET /endorsements/top?limit=1000", ""))
	testkit.Equal(t, "sets", len(top.Subjects), len(sets))
	for _, row := range top.Subjects {
		key, want := row.Subject, sets[row.Subject]
		if again, _ := normalize.Subject(key); again != key {
			odd++
		}
		testkit.Equal(t, "the endorsers of "+key, endorsers(key), listedSubject{Subject: key, Count: len(want), Endorsers: want})
		counted := gjson.Get(r.Ask("POST /endorsements/counts", fmt.Sprintf(`{"subjects":[%s]}`, asJSON(key))).Body, "counts.0")
		testkit.Equal(t, "the count of "+key, fmt.Sprint(counted.Get("subject"), counted.Get("count")), fmt.Sprint(key, " ", len(want)))
		r.Ask("GET /endorsements/badge.svg?subject="+url.QueryEscape(key), "").Says(http.StatusOK, fmt.Sprintf("endorsed by %d<", len(want)))
		r.Ask("GET /funding?limit=1000&subject="+url.QueryEscape(key), "").Says(http.StatusOK, `"dids":`+asJSON(want))
	}
	if odd < 20 {
		t.Errorf("a weak test: %d keys do not normalise to themselves", odd)
	}

	for _, spelling := range slices.Concat(spellings, []string{"https://b.example./"}) {
		first := endorsers(spelling)
		testkit.Equal(t, "asking again for "+spelling, endorsers(first.Subject), first)
		const query = `query($s: String!) { e: fundAtGraphEndorse(where: {endorsedSubject: {eq: $s}}) { totalCount }
			d: fundAtGraphDependency(where: {dependsOn: {eq: $s}}) { totalCount } }`
		for _, subject := range []string{spelling, first.Subject} {
			r.Ask("POST /graphql", fmt.Sprintf(`{"query":%s,"variables":{"s":%s}}`, asJSON(query), asJSON(subject))).
				Is(`{"data":{"e":{"totalCount":%d},"d":{"totalCount":%[1]d}}}`, first.Count)
		}
	}
}

func TestALastDotIsDroppedUnlessASetHasIt(t *testing.T) {
	r := endorsedServer(t)
	r.Ask("GET /endorsements?subject=moss.example.", "").Is(`{"subject":"moss.example","count":1,"endorsers":[%q],"cursor":null}`, didA)
	r.Ask("GET /endorsements?subject=https://moss.example./", "").Is(`{"subject":"https://moss.example./","count":0,"endorsers":[],"cursor":null}`)
	r.Feed(endorsing(9, didB, "https://moss.example./"))
	for _, subject := range []string{"moss.example.", "https://moss.example./"} {
		r.Ask("GET /endorsements?subject="+subject, "").Is(`{"subject":"moss.example.","count":1,"endorsers":[%q],"cursor":null}`, didB)
	}
	r.Ask("POST /graphql", `{"query":"{fundAtGraphEndorse(where:{endorsedSubject:{eq:\"a/b\"}}){totalCount}}"}`).Says(http.StatusOK, "BAD_USER_INPUT")
}

func TestAnAtSignBeforeAQuerysSubjectIsDropped(t *testing.T) {
	r := apitest.Start(t, node.Config{})
	r.Feed(endorsing(1, didA, "fern.example"), endorsing(2, didB, "fern.example"), endorsing(3, didC, "@fern.example"),
		simnet.Create(second(4), didA, dependencies, "k", `{"subject":"fern.example"}`))
	testkit.Equal(t, "the public set of a record's subject", r.Node.Sets()["@fern.example"], []string{didC})
	for _, subject := range []string{"@fern.example", " @Fern.Example. "} {
		query := "?subject=" + url.QueryEscape(subject)
		r.Ask("GET /endorsements"+query, "").Says(http.StatusOK, `{"subject":"fern.example","count":2,`)
		r.Ask("GET /endorsements/badge.svg"+query, "").Says(http.StatusOK, "<title>fern.example: endorsed by 2<")
		r.Ask("GET /funding"+query, "").Says(http.StatusOK, fmt.Sprintf(`"dids":[%q]`, didA))
		r.Ask("POST /endorsements/counts", fmt.Sprintf(`{"subjects":[%q]}`, subject)).Is(`{"counts":[{"subject":"fern.example","count":2,"networkCount":0}]}`)
		const filters = `query($s: String!) { e: fundAtGraphEndorse(where: {endorsedSubject: {eq: $s}}) { totalCount }
			d: fundAtGraphDependency(where: {dependsOn: {in: [$s]}}) { totalCount } }`
		r.Ask("POST /graphql", fmt.Sprintf(`{"query":%s,"variables":{"s":%q}}`, asJSON(filters), subject)).
			Is(`{"data":{"e":{"totalCount":2},"d":{"totalCount":1}}}`)
	}
	r.Ask("GET /endorsements?subject=@@fern.example", "").Is(`{"subject":"@@fern.example","count":1,"endorsers":[%q],"cursor":null}`, didC)
	r.Ask("GET /endorsements?subject=@", "").Says(http.StatusBadRequest, "subject is empty")
}
