package api_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"endorsed/api"
	"endorsed/internal/testing/apitest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

const (
	countsLine = "POST /endorsements/counts"
	fernCount  = `{"counts":[{"subject":"fern.example","count":1,"networkCount":0}]}`
	cardPage   = `{"query":"{ networkCosmikCard(first: %d) { edges { node { content { ... on NetworkCosmikCardUrlContent { url } } } } } }"}`
)

// The headers that tell clients apart.
const addressHeader, bypassHeader = "Fly-Client-IP", "X-RateLimit-Bypass"

var proxied = api.Config{RateLimit: api.RateLimit{AddressHeader: addressHeader, Bypass: "secret"}}

// from gives the header of one of several clients. Requests without it are one more client's.
func from(client int) []string { return []string{addressHeader, fmt.Sprint("192.0.2.", client)} }

func padded(body string, size int) string { return body + strings.Repeat(" ", size-len(body)) }

func countsOf(size int) string { return padded(`{"subjects":["fern.example"]}`, size) }

var longURL = "https://fern.example/" + strings.Repeat("u", 8000)

// crowdedRig has an endorsement, and a hundred cards whose page takes 800 KB.
func crowdedRig(t *testing.T) *rig {
	r := newRig(t, proxied)
	frames := [][]byte{endorsing(1, didA, "fern.example")}
	for i := range 100 {
		frames = append(frames, simnet.Create(second(2+i), didA, cards, fmt.Sprint(i), fmt.Sprintf(`{"type":"URL","content":{"url":%q}}`, longURL)))
	}
	r.Feed(frames...)
	return r
}

// hugeQuery has an answer of 7 MB there, which is more than a connection takes unread.
var hugeQuery = func() string {
	var lists strings.Builder
	for i := range 9 {
		fmt.Fprintf(&lists, "a%d: networkCosmikCard(first: 100) { edges { node { content { ... on NetworkCosmikCardUrlContent { url } } } } } ", i)
	}
	return fmt.Sprintf(`{"query":"{%s}"}`, &lists)
}()

// begin sends some bytes on a connection of their own, and leaves it open.
func (r *rig) begin(text string) net.Conn {
	r.t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(r.url, "http://"))
	testkit.Must(r.t, err)
	r.t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(silence))
	_, _ = io.WriteString(conn, text) // a refusal may close it first
	return conn
}

// head takes headers as name and value in turn.
func head(line string, length int, headers ...string) string {
	var more strings.Builder
	for i := 0; i < len(headers); i += 2 {
		fmt.Fprintf(&more, "%s: %s\r\n", headers[i], headers[i+1])
	}
	return fmt.Sprintf("%s HTTP/1.1\r\nHost: test\r\nContent-Length: %d\r\n%s\r\n", line, length, &more)
}

func (r *rig) answerOn(conn net.Conn) apitest.Answer {
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return apitest.Answer{T: r.t, Body: err.Error()}
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return apitest.Answer{T: r.t, Status: response.StatusCode, Header: response.Header, Body: strings.TrimSpace(string(text))}
}

// statusOn reads no more than the start of an answer.
func (r *rig) statusOn(conn net.Conn) string {
	r.t.Helper()
	start := make([]byte, len("HTTP/1.1 200"))
	_, err := io.ReadFull(conn, start)
	testkit.Must(r.t, err)
	return strings.TrimPrefix(string(start), "HTTP/1.1 ")
}

func isBusy(a apitest.Answer, says string) {
	a.T.Helper()
	if a.Status != http.StatusServiceUnavailable || a.Header.Get("Retry-After") == "" || !strings.Contains(a.Body, says) {
		a.T.Errorf("got %d %.200s, with the headers %v", a.Status, a.Body, a.Header)
	}
}

func (r *rig) answersSmallRequests() {
	r.t.Helper()
	r.ask("GET /health", "").Says(http.StatusOK, `"status"`)
	r.ask("GET /endorsements?subject=fern.example", "").Says(http.StatusOK, `"count":1`)
	r.ask(countsLine, countsOf(16_000)).Is(fernCount)
	r.ask("POST /graphql", fmt.Sprintf(cardPage, 2)).Says(http.StatusOK, longURL)
}

func (r *rig) answersLargeRequests(headers ...string) {
	r.t.Helper()
	r.ask(countsLine, countsOf(2<<20), headers...).Is(fernCount)
	r.ask("POST /graphql", fmt.Sprintf(cardPage, 100), headers...).Says(http.StatusOK, longURL)
}

// awaitQueued returns once so many requests wait for a resource. It is not for parallel tests.
func (r *rig) awaitQueued(want int) {
	r.t.Helper()
	stacks := make([]byte, 4<<20)
	testkit.Eventually(r.t, func() error {
		if got := strings.Count(string(stacks[:runtime.Stack(stacks, true)]), "/fair.await("); got != want {
			return fmt.Errorf("%d requests wait, want %d", got, want)
		}
		return nil
	})
}

// stallUpload announces the largest body, and sends only its start.
func (r *rig) stallUpload() net.Conn { return r.begin(head(countsLine, 2<<20) + countsOf(32<<10)) }

func (r *rig) leaveUnread() net.Conn {
	return r.begin(head("POST /graphql", len(hugeQuery)) + hugeQuery)
}

func TestSlowClientsOfOneAddressHoldUpOnlyItsLargeRequests(t *testing.T) {
	for name, slow := range map[string]func(*rig) net.Conn{"uploads": (*rig).stallUpload, "answers": (*rig).leaveUnread} {
		t.Run(name, func(t *testing.T) {
			r := crowdedRig(t)
			var conns []net.Conn
			for range 6 { // more than the server has room for
				conns = append(conns, slow(r))
			}
			r.awaitQueued(len(conns) - 1)
			r.answersSmallRequests()
			r.answersLargeRequests(from(1)...)
			r.answersLargeRequests(bypassHeader, "secret")
			for _, conn := range conns {
				_ = conn.Close()
			}
			r.answersLargeRequests()
		})
	}
}

func TestARequestThatFindsNoRoomIsToldToTryAgain(t *testing.T) {
	t.Parallel()
	r := crowdedRig(t)
	testkit.Equal(t, "status", r.statusOn(r.leaveUnread()), "200")
	r.stallUpload()
	var refused sync.WaitGroup
	for _, c := range []struct{ line, body, says string }{
		{countsLine, countsOf(100_000), `{"error":"ServiceUnavailable"`},
		{"POST /graphql", padded(`{"query":"{__typename}"}`, 100_000), `"code":"SERVER_BUSY"`},
		{"POST /graphql", hugeQuery, `"code":"SERVER_BUSY"`},
	} {
		refused.Go(func() {
			got := apitest.Answer{Status: http.StatusOK}
			for tries := 0; got.Status == http.StatusOK && tries < 100; tries++ { // it may overtake the stalled upload
				got = r.answerOn(r.begin(head(c.line, len(c.body)) + c.body))
			}
			isBusy(got, c.says)
		})
	}
	refused.Wait()
}

func TestAnnouncingABodyTakesNoRoom(t *testing.T) {
	r := crowdedRig(t)
	for range 20 {
		testkit.Equal(t, "status once the route reads", r.statusOn(r.begin(head(countsLine, 2<<20, "Expect", "100-continue"))), "100")
	}
	r.answersLargeRequests()
	r.ask(countsLine, countsOf(2<<20+1)).Says(http.StatusRequestEntityTooLarge, "over")
}

// connectWith is connect with headers as name and value in turn.
func (r *rig) connectWith(headers ...string) *client {
	r.t.Helper()
	c, status := r.dialWith(headers...)
	testkit.Equal(r.t, "status", status, http.StatusSwitchingProtocols)
	c.say(initMessage)
	c.hears(`{"type":"connection_ack"}`)
	return c
}

func (r *rig) dialWith(headers ...string) (*client, int) {
	r.t.Helper()
	header := http.Header{}
	for i := 0; i < len(headers); i += 2 {
		header.Add(headers[i], headers[i+1])
	}
	return r.tryDial(header, "graphql-transport-ws")
}

// A crowd has readers of the feed, by both routes.
type crowd struct {
	streams []net.Conn
	sockets []*client
}

func (r *rig) addReaders(c *crowd, readers int, headers ...string) {
	r.t.Helper()
	for range readers / 2 {
		stream := r.begin(head("GET /changes", 0, headers...))
		testkit.Equal(r.t, "status", r.statusOn(stream), "200")
		c.streams = append(c.streams, stream)
		c.sockets = append(c.sockets, r.connectWith(headers...).subscribe("1", anyEvent))
	}
}

// reaches expects a new event to come to a whole crowd.
func (r *rig) reaches(c *crowd) {
	r.t.Helper()
	r.Feed(simnet.Create(second(500), didA, cards, "news", cardBody))
	for _, socket := range c.sockets {
		socket.gets("1", `{"data":{"recordEvents":{"type":"create","uri":%q}}}`, cardURI("news"))
	}
	for _, stream := range c.streams {
		_ = stream.SetDeadline(time.Now().Add(silence))
		for lines := bufio.NewScanner(stream); !strings.Contains(lines.Text(), cardURI("news")); {
			if !lines.Scan() {
				r.t.Fatalf("a stream ended: %v", lines.Err())
			}
		}
	}
}

func (r *rig) admitsNobody(headers ...string) {
	r.t.Helper()
	isBusy(r.answerOn(r.begin(head("GET /changes", 0, headers...))), "no room for another reader")
	_, status := r.dialWith(headers...)
	testkit.Equal(r.t, "status of a socket", status, http.StatusServiceUnavailable)
}

func TestAThousandReadersFitAndAnAddressGetsAQuarter(t *testing.T) {
	r, all := crowdedRig(t), new(crowd)
	for client := 1; client <= 4; client++ {
		r.addReaders(all, 250, from(client)...)
		r.admitsNobody(from(client)...)
	}
	r.admitsNobody(from(5)...)
	r.admitsNobody(bypassHeader, "secret")
	r.answersSmallRequests()
	r.answersLargeRequests(from(1)...)
	r.reaches(all)

	_, _ = all.streams[0].Close(), all.sockets[0].Close()
	for range 2 {
		testkit.Eventually(t, func() error {
			if c, status := r.dialWith(from(1)...); c == nil {
				return fmt.Errorf("the room of a reader that left gives %d", status)
			}
			return nil
		})
	}
	r.admitsNobody(from(1)...)
}

func TestTheBypassSecretLiftsAnAddressesQuarter(t *testing.T) {
	r, all := newRig(t, proxied), new(crowd)
	r.addReaders(all, 252, bypassHeader, "secret")
	r.addReaders(all, 250)
	r.admitsNobody()
	r.admitsNobody(bypassHeader, "guess")
	r.addReaders(all, 2, bypassHeader, "secret")
	r.reaches(all)
}

func TestAnAddressesSubscriptionsShareItsQuarter(t *testing.T) {
	r, large := newRig(t, proxied), padded(anyEvent, 64<<10-100)
	var sockets []*client
	for range 64 {
		sockets = append(sockets, r.connect().subscribe("1", large))
	}
	c := r.connect()
	c.say(subscribing("1", large))
	c.fails("1", "SERVER_BUSY", "")
	r.connectWith(from(1)...).subscribe("1", large)

	sockets[0].say(`{"type":"complete","id":"1"}`)
	sockets[0].isQuiet()
	c.subscribe("1", large)
	_ = sockets[1].Close()
	testkit.Eventually(t, func() error {
		sockets[0].say(subscribing("1", large))
		sockets[0].say(`{"type":"ping"}`)
		if got := sockets[0].next(); got.Get("type").Str != "pong" {
			sockets[0].hears(`{"type":"pong"}`)
			return fmt.Errorf("the room of a closed socket gives %s", got.Raw)
		}
		return nil
	})
}

// BenchmarkRefusingALongList fails if a refusal allocates over twice the body.
// The race detector more than doubles what reading a body allocates, so run it without.
func BenchmarkRefusingALongList(b *testing.B) {
	for _, c := range []struct{ path, name, item string }{
		{"/records/resolve", "records", "{}"}, {"/endorsements/counts", "subjects", `""`}, {"/endorsements/counts", "follows", `""`},
	} {
		b.Run(c.name, func(b *testing.B) {
			r := newRig(b, api.Config{})
			body := fmt.Sprintf(`{%q:[%s%s]}`, c.name, strings.Repeat(c.item+",", 690_000), c.item)
			b.ReportAllocs()
			for b.Loop() {
				var before, after runtime.MemStats
				runtime.ReadMemStats(&before)
				r.ask("POST "+c.path, body).Says(http.StatusBadRequest, c.name)
				runtime.ReadMemStats(&after)
				if after.TotalAlloc-before.TotalAlloc > uint64(2*len(body)) {
					b.Fatalf("%d bytes of %s took %d", len(body), c.name, after.TotalAlloc-before.TotalAlloc)
				}
			}
		})
	}
}
