package api_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"endorsed/api"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

const (
	countsLine = "POST /endorsements/counts"
	fernCount  = `{"counts":[{"subject":"fern.example","count":1,"networkCount":0}]}`
	cardPage   = `{"query":"{ networkCosmikCard(first: %d) { edges { node { content { ... on NetworkCosmikCardUrlContent { url } } } } } }"}`
)

func padded(body string, size int) string { return body + strings.Repeat(" ", size-len(body)) }

func countsOf(size int) string { return padded(`{"subjects":["fern.example"]}`, size) }

var longURL = "https://fern.example/" + strings.Repeat("u", 8000)

// crowdedRig has an endorsement, and a hundred cards whose page takes 800 KB.
func crowdedRig(t *testing.T) *rig {
	r := newRig(t, api.Config{})
	frames := [][]byte{endorsing(1, didA, "fern.example")}
	for i := range 100 {
		frames = append(frames, simnet.Create(second(2+i), didA, cards, fmt.Sprint(i), fmt.Sprintf(`{"type":"URL","content":{"url":%q}}`, longURL)))
	}
	r.Feed(frames...)
	return r
}

// begin sends some bytes on a connection of their own, and leaves it open.
func (r *rig) begin(text string) net.Conn {
	r.t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(r.url, "http://"))
	testkit.Must(r.t, err)
	r.t.Cleanup(func() { _ = conn.Close() })
	_, _ = io.WriteString(conn, text) // a refusal may close it first
	return conn
}

func head(line string, length int) string {
	return fmt.Sprintf("%s HTTP/1.1\r\nHost: test\r\nContent-Length: %d\r\n\r\n", line, length)
}

func (r *rig) answerOn(conn net.Conn) answer {
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return answer{t: r.t, body: err.Error()}
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return answer{r.t, response.StatusCode, response.Header, strings.TrimSpace(string(text))}
}

func (a answer) isBusy(start string) {
	a.t.Helper()
	if a.status != http.StatusServiceUnavailable || a.header.Get("Retry-After") == "" || !strings.HasPrefix(a.body, start) {
		a.t.Errorf("got %d %.200s, with the headers %v", a.status, a.body, a.header)
	}
}

func (r *rig) answersSmallRequests() {
	r.t.Helper()
	r.ask("GET /health", "").says(http.StatusOK, `"status"`)
	r.ask("GET /endorsements?subject=fern.example", "").says(http.StatusOK, `"count":1`)
	r.ask(countsLine, countsOf(16_000)).is(fernCount)
	r.ask("POST /graphql", fmt.Sprintf(cardPage, 8)).says(http.StatusOK, longURL)
}

// exhaust adds clients until the request that probe makes is refused.
func (r *rig) exhaust(add func() net.Conn, probe func() answer) (clients []net.Conn) {
	testkit.Eventually(r.t, func() error {
		clients = append(clients, add())
		if probe().status != http.StatusServiceUnavailable {
			return errors.New("there is still room")
		}
		return nil
	})
	return clients
}

func TestStalledUploadsLeaveRoomForSmallRequests(t *testing.T) {
	t.Parallel()
	r := crowdedRig(t)
	beforeBig := r.Changes().Now().String()
	r.Feed(simnet.Create(second(200), didB, collections, "big", strings.TrimSuffix(shelfBody, "}")+`,"padding":"`+strings.Repeat("x", 900_000)+`"}`))
	const size = 2_000_000
	large := countsOf(size)
	stalled := r.exhaust(
		func() net.Conn { return r.begin(head(countsLine, size) + large[:size-1]) },
		func() answer { return r.ask(countsLine, countsOf(400_000)) })

	const plain, graphQL = `{"error":"ServiceUnavailable"`, `{"errors":[{"message":"the server has too many`
	var refused sync.WaitGroup
	for request, start := range map[string]string{
		head(countsLine, size) + large: plain,
		countsLine + " HTTP/1.1\r\nHost: test\r\nTransfer-Encoding: chunked\r\n\r\n" + fmt.Sprintf("%x\r\n%s\r\n0\r\n\r\n", size, large): plain,
		head("POST /graphql", 1<<20) + padded(`{"query":"{__typename}"}`, 1<<20):                                                         graphQL,
		head("POST /graphql", 200) + padded(fmt.Sprintf(cardPage, 100), 200):                                                             graphQL,
		head("GET /changes?records=true&after="+beforeBig, 0):                                                                            plain,
		"GET /ready HTTP/1.1\r\nHost: test\r\n" + strings.Repeat("A:\r\n", 15_000) + "\r\n":                                              plain,
	} {
		conn := r.begin(request)
		refused.Go(func() { r.answerOn(conn).isBusy(start) })
	}
	r.answersSmallRequests()
	refused.Wait()

	for _, conn := range stalled {
		_ = conn.Close()
	}
	r.ask(countsLine, large).is(fernCount)
	r.ask("POST /graphql", fmt.Sprintf(cardPage, 100)).says(http.StatusOK, longURL)
}

func TestUnreadAnswersAreCounted(t *testing.T) {
	t.Parallel()
	r := crowdedRig(t)
	var lists strings.Builder
	for i := range 9 { // more than a socket takes
		fmt.Fprintf(&lists, "a%d: networkCosmikCard(first: 100) { edges { node { content { ... on NetworkCosmikCardUrlContent { url } } } } } ", i)
	}
	query := fmt.Sprintf(`{"query":"{%s}"}`, &lists)
	var last answer
	unread := r.exhaust(func() net.Conn { return r.begin(head("POST /graphql", len(query)) + query) }, func() answer {
		last = r.ask("POST /graphql", query)
		return last
	})
	testkit.Equal(t, "code", gjson.Get(last.body, "errors.0.extensions.code").Str, "SERVER_BUSY")
	r.answersSmallRequests()
	for _, conn := range unread {
		_ = conn.Close()
	}
	testkit.Equal(t, "URL", gjson.Get(r.ask("POST /graphql", query).body, "data.a8.edges.99.node.content.url").Str, longURL)
}

func TestAnnouncingABodyTakesNoRoom(t *testing.T) {
	r := crowdedRig(t)
	for range 100 {
		conn := r.begin(countsLine + " HTTP/1.1\r\nHost: test\r\nContent-Length: 2000000\r\nExpect: 100-continue\r\n\r\n")
		testkit.Equal(t, "status once the route reads", r.answerOn(conn).status, http.StatusContinue)
	}
	r.ask(countsLine, countsOf(2<<20)).is(fernCount)
	r.ask(countsLine, countsOf(2<<20+1)).says(http.StatusRequestEntityTooLarge, "over")
	r.ask("GET /ready", "", "Cookie", strings.Repeat("c", 60_000)).is(`{"ready":true}`)
}
