package api_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"endorsed/api"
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
	r, spellings := newRig(t, api.Config{}), oddSpellings(rand.New(rand.NewPCG(16, 1)))
	endorsers := func(subject string) listedSubject {
		return decoded[listedSubject](r.ask("GET /endorsements?limit=1000&subject="+url.QueryEscape(subject), ""))
	}
	var frames [][]byte
	for n, spelling := range spellings[:len(spellings)*2/3] { // the rest are asked for while their sets may be empty
		body := fmt.Sprintf(`{"subject":%s}`, asJSON(spelling))
		frames = append(frames, simnet.Create(second(n), simnet.DID(n), endorsements, "k", body), simnet.Create(second(n), simnet.DID(n), dependencies, "k", body))
	}
	r.Feed(frames...)

	sets, odd := r.Sets(), 0
	top := decoded[subjectList](r.ask("GET /endorsements/top?limit=1000", ""))
	testkit.Equal(t, "sets", len(top.Subjects), len(sets))
	for _, row := range top.Subjects {
		key, want := row.Subject, sets[row.Subject]
		if again, _ := normalize.Subject(key); again != key {
			odd++
		}
		testkit.Equal(t, "the endorsers of "+key, endorsers(key), listedSubject{Subject: key, Count: len(want), Endorsers: want})
		counted := gjson.Get(r.ask("POST /endorsements/counts", fmt.Sprintf(`{"subjects":[%s]}`, asJSON(key))).body, "counts.0")
		testkit.Equal(t, "the count of "+key, fmt.Sprint(counted.Get("subject"), counted.Get("count")), fmt.Sprint(key, " ", len(want)))
		r.ask("GET /endorsements/badge.svg?subject="+url.QueryEscape(key), "").says(http.StatusOK, fmt.Sprintf("endorsed by %d<", len(want)))
		r.ask("GET /funding?limit=1000&subject="+url.QueryEscape(key), "").says(http.StatusOK, `"dids":`+asJSON(want))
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
			r.ask("POST /graphql", fmt.Sprintf(`{"query":%s,"variables":{"s":%s}}`, asJSON(query), asJSON(subject))).
				is(`{"data":{"e":{"totalCount":%d},"d":{"totalCount":%[1]d}}}`, first.Count)
		}
	}
}

func TestALastDotIsDroppedUnlessASetHasIt(t *testing.T) {
	r := endorsedRig(t)
	r.ask("GET /endorsements?subject=moss.example.", "").is(`{"subject":"moss.example","count":1,"endorsers":[%q],"cursor":null}`, didA)
	r.ask("GET /endorsements?subject=https://moss.example./", "").is(`{"subject":"https://moss.example./","count":0,"endorsers":[],"cursor":null}`)
	r.Feed(endorsing(9, didB, "https://moss.example./"))
	for _, subject := range []string{"moss.example.", "https://moss.example./"} {
		r.ask("GET /endorsements?subject="+subject, "").is(`{"subject":"moss.example.","count":1,"endorsers":[%q],"cursor":null}`, didB)
	}
	r.ask("POST /graphql", `{"query":"{fundAtGraphEndorse(where:{endorsedSubject:{eq:\"a/b\"}}){totalCount}}"}`).says(http.StatusOK, "BAD_USER_INPUT")
}

func TestAnAtSignBeforeAQuerysSubjectIsDropped(t *testing.T) {
	r := newRig(t, api.Config{})
	r.Feed(endorsing(1, didA, "fern.example"), endorsing(2, didB, "fern.example"), endorsing(3, didC, "@fern.example"),
		simnet.Create(second(4), didA, dependencies, "k", `{"subject":"fern.example"}`))
	testkit.Equal(t, "the public set of a record's subject", r.Sets()["@fern.example"], []string{didC})
	for _, subject := range []string{"@fern.example", " @Fern.Example. "} {
		query := "?subject=" + url.QueryEscape(subject)
		r.ask("GET /endorsements"+query, "").says(http.StatusOK, `{"subject":"fern.example","count":2,`)
		r.ask("GET /endorsements/badge.svg"+query, "").says(http.StatusOK, "<title>fern.example: endorsed by 2<")
		r.ask("GET /funding"+query, "").says(http.StatusOK, fmt.Sprintf(`"dids":[%q]`, didA))
		r.ask("POST /endorsements/counts", fmt.Sprintf(`{"subjects":[%q]}`, subject)).is(`{"counts":[{"subject":"fern.example","count":2,"networkCount":0}]}`)
		const filters = `query($s: String!) { e: fundAtGraphEndorse(where: {endorsedSubject: {eq: $s}}) { totalCount }
			d: fundAtGraphDependency(where: {dependsOn: {in: [$s]}}) { totalCount } }`
		r.ask("POST /graphql", fmt.Sprintf(`{"query":%s,"variables":{"s":%q}}`, asJSON(filters), subject)).
			is(`{"data":{"e":{"totalCount":2},"d":{"totalCount":1}}}`)
	}
	r.ask("GET /endorsements?subject=@@fern.example", "").is(`{"subject":"@@fern.example","count":1,"endorsers":[%q],"cursor":null}`, didC)
	r.ask("GET /endorsements?subject=@", "").says(http.StatusBadRequest, "subject is empty")
}
