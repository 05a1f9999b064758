package api_test

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"endorsed/api"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

const (
	cardEvents  = `subscription { recordEvents(collection: "` + cards + `") { type uri cid record } }`
	typedEvents = `subscription { card: networkCosmikCardEvents { rkey content { ... on NetworkCosmikCardUrlContent { metadata { title } } } } }`
)

func titled(text string) string {
	return fmt.Sprintf(`{"type":"URL","content":{"url":"https://fern.example","metadata":{"title":%q}},"unlisted":1}`, text)
}

func cardURI(rkey string) string { return "at://" + didA + "/" + cards + "/" + rkey }

// getsVersion expects an event of the card k.
func (c *client) getsVersion(op, body string) {
	c.t.Helper()
	c.gets("1", `{"data":{"recordEvents":{"type":%q,"uri":%q,"cid":%q,"record":%s}}}`, op, cardURI("k"), simnet.CID([]byte(body)), body)
}

func (c *client) getsDelete(rkey, cause string) {
	c.t.Helper()
	c.gets("1", `{"data":{"recordEvents":{"type":"delete","uri":%q,"cid":"","record":null}},"extensions":{"deleted":%[1]q,"cause":%q}}`, cardURI(rkey), cause)
}

func (c *client) getsTitle(text string) {
	c.t.Helper()
	c.gets("1", `{"data":{"card":{"rkey":"k","content":{"metadata":{"title":%q}}}}}`, text)
}

func (c *client) getsNull(rkey, cause string) {
	c.t.Helper()
	c.gets("1", `{"data":{"card":null},"extensions":{"deleted":%q,"cause":%q}}`, cardURI(rkey), cause)
}

func TestSubscribersFollowARecordsLife(t *testing.T) {
	r := newRig(t, api.Config{})
	r.Feed(simnet.Create(second(1), didA, cards, "before", titled("old")))
	plain, typed := r.connect().subscribe("1", cardEvents), r.connect().subscribe("1", typedEvents)
	all := r.connect()
	all.say(`{"type":"subscribe","id":"1","payload":{"operationName":"B","variables":{"c":null},
		"query":"query A {__typename} subscription B($c: String) { recordEvents(collection: $c) { did collection } }"}}`)
	all.isQuiet()

	r.Feed(endorsing(2, didB, "fern.example"))
	all.gets("1", `{"data":{"recordEvents":{"did":%q,"collection":%q}}}`, didB, endorsements)
	r.Feed(simnet.Create(second(3), didA, cards, "k", titled("one")))
	plain.getsVersion("create", titled("one"))
	typed.getsTitle("one")
	r.Feed(simnet.Update(second(4), didA, cards, "k", titled("two")))
	plain.getsVersion("update", titled("two"))
	typed.getsTitle("two")
	r.Feed(simnet.Update(second(5), didA, cards, "k", `{"secret":"it fits no lexicon"}`))
	plain.getsDelete("k", "invalid")
	typed.getsNull("k", "invalid")
	r.Feed(simnet.Create(second(6), didA, cards, "invalid", `{}`), simnet.Delete(second(7), didA, cards, "before"))
	plain.getsDelete("before", "author")
	typed.getsNull("before", "author")
}

func TestASubscriptionsWhereFiltersAllButDeletes(t *testing.T) {
	r := newRig(t, api.Config{})
	filtered := func(where string) string {
		return strings.Replace(typedEvents, "Events", "Events(where: "+where+")", 1)
	}
	c := r.connect().subscribe("1", filtered(`{did: {eq: "`+didA+`"}, _not: {content: {metadata: {title: {contains: "dull"}}}}}`))
	r.Feed(simnet.Create(second(1), didB, cards, "b", titled("bright")), simnet.Create(second(2), didA, cards, "dull", titled("Dull")))
	r.Feed(simnet.Create(second(3), didA, cards, "k", titled("bright")))
	c.getsTitle("bright")
	r.Feed(simnet.Update(second(4), didA, cards, "k", titled("dull now")), simnet.Delete(second(5), didA, cards, "dull"))
	c.getsNull("dull", "author")
	r.Feed(simnet.Update(second(6), didA, cards, "k", titled("bright again")))
	c.getsTitle("bright again")

	c.say(subscribing("2", filtered(`{did: {linkedFrom: {collection: "com.example.lost"}}}`)))
	c.fails("2", "BAD_USER_INPUT", "is not indexed")
}

func TestAClientThatIsBehindGetsOnlyTheBodiesThatAreServedNow(t *testing.T) {
	r := newRig(t, api.Config{})
	c := r.connect().subscribe("1", cardEvents)
	resume := r.stall(c)
	for _, frame := range [][]byte{
		simnet.Create(second(1), didA, cards, "edited", titled("one")), simnet.Update(second(2), didA, cards, "edited", titled("two")),
		simnet.Create(second(3), didA, cards, "brief", titled("secret")), simnet.Delete(second(4), didA, cards, "brief"),
		simnet.Create(second(5), didB, cards, "k", titled("secret")), simnet.Account(second(6), didB, "takendown"),
		simnet.Update(second(7), didA, cards, "edited", titled("three")),
	} {
		r.Feed(frame)
	}
	resume()
	cid := simnet.CID([]byte(titled("three")))
	past := func(op, rkey, title string) string {
		return fmt.Sprintf(`{"type":%q,"uri":%q,"cid":%q,"record":null}`, op, cardURI(rkey), simnet.CID([]byte(titled(title))))
	}
	for _, want := range []string{
		past("create", "edited", "one"), past("update", "edited", "two"), past("create", "brief", "secret"),
		fmt.Sprintf(`{"type":"delete","uri":%q,"cid":"","record":null}`, cardURI("brief")),
		fmt.Sprintf(`{"type":"delete","uri":"at://%s/%s/k","cid":"","record":null}`, didB, cards),
		fmt.Sprintf(`{"type":"update","uri":%q,"cid":%q,"record":%s}`, cardURI("edited"), cid, titled("three")),
	} {
		testkit.Equal(t, "event", c.afterBulk().Get("payload.data.recordEvents").Raw, want)
	}
}

func TestAnErasedAccountsRecordsAreDeleted(t *testing.T) {
	r := newRig(t, api.Config{})
	r.Feed(simnet.Create(second(1), didA, cards, "k", titled("one")))
	c := r.connect().subscribe("1", cardEvents)
	r.Feed(simnet.Account(second(2), didA, "deleted"))
	c.getsDelete("k", "account")
}

func TestARecordThatChangesWhileItIsReadKeepsItsCID(t *testing.T) {
	r := newRig(t, api.Config{})
	c := r.connect().subscribe("1", cardEvents)
	const versions = 100
	for n := range versions {
		r.Feed(simnet.Update(second(n), didA, cards, "k", titled(fmt.Sprint(n))))
	}
	for n := range versions {
		event, body := c.next().Get("payload.data.recordEvents"), titled(fmt.Sprint(n))
		testkit.Equal(t, "CID", event.Get("cid").Str, simnet.CID([]byte(body)))
		if got := event.Get("record").Raw; got != body && (got != "null" || n == versions-1) {
			t.Fatalf("version %d came with %s", n, got)
		}
	}
}

func TestAnEventIsAlwaysUTF8(t *testing.T) {
	r := newRig(t, api.Config{})
	clients := []*client{r.connect().subscribe("1", cardEvents), r.connect().subscribe("1", typedEvents)}
	r.Feed([]byte(strings.Replace(string(simnet.Create(second(1), didA, cards, "k", titled("a?b"))), "?", "\xff", 1)))
	r.Feed(simnet.Create(second(2), didA, cards, "next", titled("fine")))
	for _, c := range clients {
		if got := c.next().Raw; !utf8.ValidString(got) { // a browser would close the socket
			t.Errorf("got %q", got)
		}
	}
}

func TestSubscribersCostNoReads(t *testing.T) {
	if testkit.ViaUpstash() {
		t.Skip("a replica that lags adds reads")
	}
	r := newRig(t, api.Config{})
	const records = 50
	for round, query := range []string{cardEvents, typedEvents, `subscription { networkCosmikCardEvents { uri type } }`} {
		var clients []*client
		for range 20 {
			clients = append(clients, r.connect().subscribe("1", query))
		}
		var frames [][]byte
		for i := range records {
			frames = append(frames, simnet.Create(second(round), didA, cards, fmt.Sprint(round, "-", i), titled("one")))
		}
		r.Redis.AwaitBlocked(1)
		logReads, gets, position := r.Redis.Calls("xrange"), r.Redis.Calls("mget"), r.Changes().Now()
		r.Feed(frames...)
		for _, c := range clients {
			for range records {
				testkit.Equal(t, "type", c.next().Get("type").Str, "next")
			}
			_ = c.Close()
		}
		logReads, gets = r.Redis.Calls("xrange")-logReads, r.Redis.Calls("mget")-gets
		commits := 0
		for reader := r.Changes().Reader(t.Context(), position, nil, false); reader.Cursor != r.Changes().Now(); commits++ {
			_, _, err := reader.Next()
			testkit.Must(t, err)
		}
		bodyReads := gets - commits // the commit's script has an MGET of its own
		if logReads != 0 || bodyReads != 0 {
			t.Errorf("%s: %d reads of the log and %d of bodies for %d commits", query, logReads, bodyReads, commits)
		}
	}
}

func TestEachEventHasTheWholeOfEveryLimit(t *testing.T) {
	r := newRig(t, api.Config{})
	c := r.connect().subscribe("1", `subscription { networkCosmikCardEvents { collections(search: "`+strings.Repeat("x", 30_000)+`") { totalCount } } }`)
	var frames [][]byte
	for i := range 600 { // past the cost and the arguments of one operation
		frames = append(frames, simnet.Create(second(1), didA, cards, fmt.Sprint(i), cardBody))
	}
	r.Feed(frames...)
	for range frames {
		c.gets("1", `{"data":{"networkCosmikCardEvents":{"collections":{"totalCount":0}}}}`)
	}

	var copies strings.Builder
	for i := range 10 {
		fmt.Fprintf(&copies, " a%d: record", i)
	}
	greedy := r.connect().subscribe("1", `subscription { recordEvents {`+copies.String()+` } }`)
	r.Feed(simnet.Create(second(2), didA, cards, "large", titled(strings.Repeat("x", 900_000))))
	greedy.fails("1", "RESPONSE_TOO_LARGE", "")
}

func TestASubscriberIsToldWhenItMissesEvents(t *testing.T) {
	behind := func(logBytes uint64, fault func(*rig)) string {
		r := newRig(t, api.Config{})
		r.Store.LogBytes = logBytes
		c := r.connect().subscribe("1", cardEvents)
		resume := r.stall(c)
		for i := range 8 {
			r.Feed(simnet.Create(second(1), didA, cards, fmt.Sprint(i), cardBody))
		}
		fault(r)
		resume()
		return c.afterBulk().Get("[type,payload.0.extensions.code,payload.data.recordEvents.record]").Raw
	}
	kill := func(r *rig) { r.Redis.Kill() }
	testkit.Equal(t, "off the log", behind(1000, func(*rig) {}), `["error","EVENTS_LOST"]`)
	testkit.Equal(t, "off the log, with no store", behind(1000, kill), `["error","EVENTS_LOST"]`)
	testkit.Equal(t, "on the log, with no store", behind(1<<20, kill), `["next",`+cardBody+`]`)
}

func TestASocketsSubscriptionsShareAnEventsAllowance(t *testing.T) {
	for code, field := range map[string]struct {
		copies    int
		selection string
	}{"RESPONSE_TOO_LARGE": {35, "content { ... on NetworkCosmikCardUrlContent { metadata { title } } }"}, "QUERY_TOO_COMPLEX": {200, "collections { totalCount }"}} {
		var copies strings.Builder
		for i := range field.copies {
			fmt.Fprintf(&copies, " a%d: %s", i, field.selection)
		}
		r, heavy := newRig(t, proxied), `subscription { networkCosmikCardEvents { rkey`+copies.String()+` } }` // two fit, and not three
		c := r.connect().subscribe("1", heavy).subscribe("2", heavy).subscribe("3", heavy).subscribe("light", `subscription { networkCosmikCardEvents { rkey collections { totalCount } } }`)
		other := r.connectWith(from(1)...).subscribe("1", heavy)
		gets := func(c *client, id, rkey string) {
			t.Helper()
			testkit.Equal(t, code, c.next().Get("[id,payload.data.*.rkey,payload.errors]").Raw, fmt.Sprintf("[%q,%q]", id, rkey))
		}
		for n, rkey := range []string{"first", "second"} {
			r.Feed(simnet.Create(second(n), didA, cards, rkey, titled(strings.Repeat("x", 100_000))))
			gets(other, "1", rkey)
			gets(c, "1", rkey)
			gets(c, "2", rkey)
			if n == 0 {
				c.fails("3", code, "")
			}
			gets(c, "light", rkey)
			c.isQuiet()
		}
	}
}

func TestASubscriptionOnASocketThatIsBehindGetsNoEarlierEvent(t *testing.T) {
	r := newRig(t, api.Config{})
	c := r.connect().subscribe("1", cardEvents)
	resume := r.stall(c)
	const early = 40 // commits, between any two of which the socket may take a message
	for i := range early {
		r.Feed(simnet.Create(second(1), didA, cards, fmt.Sprint(i), cardBody))
	}
	c.say(subscribing("2", cardEvents))
	c.say(`{"type":"ping"}`)
	resume()
	heard := map[string]int{}
	for range early + 1 {
		heard[c.afterBulk().Get("[type,id]").Raw]++
	}
	testkit.Equal(t, "messages", heard, map[string]int{`["next","1"]`: early, `["pong"]`: 1})
	r.Feed(simnet.Create(second(2), didA, cards, "k", cardBody))
	for _, id := range []string{"1", "2"} {
		testkit.Equal(t, "event", c.afterBulk().Get("[id,payload.data.recordEvents.uri]").Raw, fmt.Sprintf("[%q,%q]", id, cardURI("k")))
	}
}
