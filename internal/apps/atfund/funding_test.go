package atfund_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"endorsed/internal/app"
	"endorsed/internal/node"
	"endorsed/internal/testing/apitest"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

const dependencies, legacyDependencies = "fund.at.graph.dependency", "fund.at.dependency"

func TestFundingGivesAStewardsDetailsFromMemory(t *testing.T) {
	published := nodetest.CatalogOf(app.Choice{Lexicons: []string{testkit.Shared(t, "lexicons-more/fund")}})
	for name, config := range map[string]node.Config{"built in": {}, "published lexicons": {Catalog: published}} {
		t.Run(name, func(t *testing.T) {
			r := apitest.Start(t, config)
			r.Feed(apitest.StewardFrames(didA)...)
			testkit.Equal(t, "public sets", len(r.Node.Sets()), 0)
			r.Node.Redis.Kill()
			r.Ask("GET /funding?subject="+didA, "").Is(`{"subject":%q,"did":%[1]q,
				"declaration":{"entityType":"group","role":"owner"},"contribute":{"url":"https://pay.example/new","label":"Tip"},
				"channels":[{"rkey":"b","channelType":"other","uri":"https://pay.example/b","description":""},{"rkey":"a","channelType":"bank"}],
				"plans":[{"rkey":"p","name":"Friend","status":"active","description":"Thanks","amount":0,"currency":"EUR","frequency":"yearly",
					"channels":["at://did:web:z.example/fund.at.funding.channel/z","at://did:web:a.example/fund.at.funding.channel/a"]}],
				"dependencies":[{"subject":"moss.example","written":"https://Moss.example/x","label":"Moss"}],
				"legacy":false,"dependents":{"count":0,"dids":[]},"cursor":null}`, didA)
		})
	}
}

func TestFundingFallsBackToTheEarlierCollections(t *testing.T) {
	r := apitest.Start(t, node.Config{})
	r.Feed(apitest.StewardFrames(didA)...)
	state := func() string {
		own, reed := r.Ask("GET /funding?subject="+didA, ""), r.Ask("GET /funding?subject=reed.example", "")
		return gjson.Get(own.Body, "[contribute.url,dependencies.#.written,legacy]").Raw + gjson.Get(reed.Body, "[did,dependents.count]").Raw
	}
	testkit.Equal(t, "with both", state(), `["https://pay.example/new",["https://Moss.example/x"],false][null,0]`)
	r.Feed(simnet.Create(second(200), didA, "fund.at.funding.contribute", "self", `{"url":"no link"}`))
	testkit.Equal(t, "with an invalid link", state(), `["https://pay.example/old",["https://Moss.example/x"],true][null,0]`)
	r.Feed(simnet.Create(second(201), didA, dependencies, "d", `{"subject":"no/subject"}`))
	testkit.Equal(t, "with an odd dependency", state(), `["https://pay.example/old",["no/subject"],true][null,0]`)
	r.Feed(simnet.Create(second(202), didA, dependencies, "d", `{"subject":" "}`))
	testkit.Equal(t, "with a blank one", state(), `["https://pay.example/old",["reed.example"],true][null,1]`)
	r.Feed(simnet.Account(second(203), didA, "deactivated"))
	testkit.Equal(t, "while inactive", state(), `[[],false][null,0]`)
}

func TestDependentsTakeTheOptionsOfEndorsers(t *testing.T) {
	r := apitest.Start(t, node.Config{})
	fern := r.Net.NewAccount(r.Net.NewPDS(), "fern.test")
	fern.Put("app.bsky.graph.follow", "k", fmt.Sprintf(`{"subject":%q}`, didB))
	r.Feed(apitest.StewardFrames(string(fern.DID))...)
	r.Feed(
		simnet.Create(second(201), didA, dependencies, "1", `{"subject":"https://FERN.test/about"}`),
		simnet.Create(second(202), didA, dependencies, "2", fmt.Sprintf(`{"subject":%q}`, fern.DID)),
		simnet.Create(second(203), didB, dependencies, "1", fmt.Sprintf(`{"subject":%q}`, fern.DID)),
		simnet.Create(second(204), didC, legacyDependencies, "1", `{"uri":"Fern.test."}`),
	)
	for query, want := range map[string]string{
		"fern.test":                           fmt.Sprintf(`{"count":2,"dids":[%q,%q]},"cursor":null`, didA, didC),
		string(fern.DID):                      fmt.Sprintf(`{"count":2,"dids":[%q,%q]},"cursor":null`, didA, didB),
		"fern.test&merge=true&limit=2":        fmt.Sprintf(`{"count":3,"dids":[%q,%q]},"cursor":%[2]q`, didA, didB),
		"fern.test&merge=true&cursor=" + didB: fmt.Sprintf(`{"count":3,"dids":[%q]},"cursor":null`, didC),
		"fern.test&merge=1&viewer=fern.test":  `{"count":3,"networkCount":1,`,
	} {
		got := r.Ask("GET /funding?subject="+query, "")
		got.Says(http.StatusOK, `"dependents":`+want)
		got.Says(http.StatusOK, fmt.Sprintf(`"did":%q,"declaration":{`, fern.DID))
	}
}

func TestFundingServesWholeWhatTheAppWritesAndBoundsItsLists(t *testing.T) {
	r := apitest.Start(t, node.Config{})
	name, channels := strings.Repeat("支", 128), []string{"channel-1", "at://did:web:a.example/fund.at.funding.channel/a#/uri"}
	for n := range 10 {
		channels = append(channels, fmt.Sprintf("at://%s/fund.at.funding.channel/%d", didA, n))
	}
	frames := [][]byte{
		simnet.Create(second(1), didA, "fund.at.funding.plan", "p", fmt.Sprintf(`{"name":%q,"currency":"€€€","channels":%s}`, name, asJSON(channels))),
		simnet.Create(second(2), didA, "fund.at.funding.plan", "nameless", `{"amount":5}`),
		simnet.Create(second(3), didA, "fund.at.funding.channel", "c", `{"channelType":"bank","uri":"12345:678"}`),
	}
	for n := range 1001 {
		frames = append(frames, simnet.Create(second(4+n), didB, dependencies, fmt.Sprint(n), `{"subject":"moss.example"}`))
	}
	for n := range 3 {
		frames = append(frames, simnet.Create(second(2000+n), didB, "fund.at.funding.plan", fmt.Sprint(n), fmt.Sprintf(`{"name":%q}`, strings.Repeat("a", 100<<10))))
	}
	r.Feed(frames...)
	r.Ask("GET /funding?subject="+didA, "").Says(http.StatusOK, fmt.Sprintf(
		`"channels":[{"rkey":"c","channelType":"bank","uri":"12345:678"}],"plans":[{"rkey":"p","name":%q,"currency":"€€€","channels":%s}]`, name, asJSON(channels)))
	cut := gjson.Get(r.Ask("GET /funding?subject="+didB, "").Body, "[plans.#,dependencies.#,truncated]")
	testkit.Equal(t, "long lists", cut.Raw, `[2,1000,["plans","dependencies"]]`)
}
