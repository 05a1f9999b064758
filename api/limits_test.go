package api_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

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
