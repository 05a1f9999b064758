package api_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/tidwall/gjson"

	"endorsed/api"
	"endorsed/collector"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

func TestMetricsCostNoCommand(t *testing.T) {
	r := newRig(t, api.Config{
		Version:  "a\"b\nc",
		Stream:   func() collector.Status { return collector.Status{State: collector.Connected, Events: 7, Reconnects: 2} },
		Labelers: []*collector.Labeler{{DID: "did:web:labels.example"}},
	})
	if strings.Contains(r.ask("GET /metrics", "").Body, "endorsed_lag_seconds") {
		t.Error("there is a lag before the first event")
	}
	r.Feed(endorsing(1, didA, "fern.example"), endorsing(2, didB, "fern.example"), []byte("{"))

	billed := r.Billed()
	sent := r.Store.Commands()
	got := r.ask("GET /metrics", "")
	testkit.Equal(t, "the commands of a scrape", r.Billed()-billed, 0)
	parser := expfmt.NewTextParser(model.LegacyValidation)
	_, err := parser.TextToMetricFamilies(strings.NewReader(got.Body + "\n"))
	testkit.Must(t, err)
	if strings.Contains(got.Body, "atproto_") {
		t.Error("a library's idle metrics are served")
	}
	for _, line := range []string{
		`endorsed_info{version="a\"b\nc"} 1`, "endorsed_healthy 1", "endorsed_store_up 1",
		"endorsed_cursor_timestamp_seconds 1.767225602e+09", "# TYPE endorsed_lag_seconds gauge",
		"endorsed_stream_connected 1", "endorsed_stream_events_total 7", "endorsed_stream_reconnects_total 2",
		`endorsed_labeler_connected{labeler="did:web:labels.example"} 0`,
		`endorsed_records{collection="fund.at.graph.endorse"} 2`, `endorsed_skipped_total{cause="malformed_frame"} 1`,
		fmt.Sprint("endorsed_redis_commands_total ", sent), fmt.Sprint("endorsed_redis_commands_this_month ", r.Status().CommandsThisMonth),
		"endorsed_backfill_owed 0", "# TYPE endorsed_memory_live_bytes gauge", "# TYPE go_goroutines gauge",
	} {
		got.Says(http.StatusOK, "\n"+line+"\n")
	}
}

func TestPublicRepliesDoNotSayWhereRedisIs(t *testing.T) {
	r := endorsedRig(t)
	r.Redis.Kill()
	host, port, _ := strings.Cut(r.Redis.Addr, ":")
	for _, line := range []string{"GET /health", "GET /status"} {
		testkit.Eventually(t, func() error {
			body := r.ask(line, "").Body
			if strings.Contains(body, host) || strings.Contains(gjson.Get(body, "store.reason").Str, port) {
				t.Fatalf("%s gave %s", line, body)
			}
			if !strings.Contains(body, "Redis is away: connect: connection refused") {
				return errors.New(body)
			}
			return nil
		})
	}
	r.contract().check("GET /status", "", r.ask("GET /status", ""))
}

func TestEveryAnswerSaysWhetherTheIndexIsComplete(t *testing.T) {
	var state atomic.Value
	state.Store(collector.Replaying)
	r := newRig(t, api.Config{Stream: func() collector.Status { return collector.Status{State: state.Load().(collector.State)} }})
	r.Feed(endorsing(1, didA, "fern.example"), endorsing(2, didB, "fern.example"))
	for _, c := range []struct {
		state           collector.State
		complete, badge string
	}{{collector.Replaying, "false", ">2+<"}, {collector.Done, "true", ">2<"}} {
		state.Store(c.state)
		for _, path := range []string{
			"/endorsements?subject=fern.example", "/endorsements/top", "/endorsements/badge.svg?subject=fern.example", "/changes",
			"/records/resolve?uri=at://" + didA + "/fund.at.endorse/k", "/graphql?query={__typename}",
		} {
			request, _ := http.NewRequest(http.MethodGet, r.url+path, nil)
			request.Header.Set("Origin", "https://app.example")
			response, err := http.DefaultClient.Do(request)
			testkit.Must(t, err)
			response.Body.Close()
			testkit.Equal(t, path, []any{response.StatusCode, response.Header.Get("Index-Complete")}, []any{200, c.complete})
			testkit.Equal(t, "whether a browser may read it", strings.Contains(response.Header.Get("Access-Control-Expose-Headers"), "Index-Complete"), true)
		}
		r.ask("GET /endorsements/badge.svg?subject=fern.example", "").Says(http.StatusOK, c.badge)
		health := r.ask("GET /health", "")
		r.contract().check("GET /health", "", health)
		testkit.Equal(t, "/health", gjson.Get(health.Body, "complete").Raw, c.complete)
		testkit.Equal(t, "no lag", gjson.Get(health.Body, "lagSeconds").Num == 0, c.state == collector.Done)
	}
}

func TestResolveGivesTheDetailOfAnInvalidRecord(t *testing.T) {
	r := newRig(t, api.Config{})
	const body = `{"accessType":"OPEN"}`
	uri := "at://" + didA + "/" + collections + "/k"
	r.Feed(simnet.Create(second(1), didA, collections, "k", body))
	want := fmt.Sprintf(`{"uri":%q,"type":"collection","cid":%q,"deleted":true,"reason":"invalid","detail":%q,"duplicate":false}`,
		uri, simnet.CID([]byte(body)), `property "name" is missing`)
	r.ask("GET /records/resolve?uri="+uri, "").Is("%s", want)
	r.ask("POST /records/resolve", fmt.Sprintf(`{"records":[{"uri":%q}]}`, uri)).Is(`{"records":[%s]}`, want)
}

func TestAPersistedQueryIsAskedForInFull(t *testing.T) {
	const (
		extensions = `{"persistedQuery":{"version":1,"sha256Hash":"ecf4edb46db40b5132295c0291d62fb65d6759a9eedfa4d5d612dd5ec54a6b38"}}`
		refusal    = `{"errors":[{"message":"PersistedQueryNotSupported","extensions":{"code":"PERSISTED_QUERY_NOT_SUPPORTED"}}]}`
	)
	r := newRig(t, api.Config{})
	r.ask("POST /graphql", `{"extensions":`+extensions+`}`).Is(refusal)
	r.ask("GET /graphql?extensions="+url.QueryEscape(extensions), "").Is(refusal)
	r.ask("POST /graphql", `{"query":"{__typename}","extensions":`+extensions+`}`).Is(`{"data":{"__typename":"Query"}}`)
	testkit.Equal(t, "status with other extensions", r.ask("POST /graphql", `{"extensions":{"other":{}}}`).Status, http.StatusBadRequest)
}
