package faults

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/gorilla/websocket"
	"github.com/tidwall/gjson"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

// A reader is an anonymous client that tries again after a 503, and after nothing else.
type reader struct {
	*rig
	daemon *testkit.Daemon
	// refusals counts the 503s, and the streams that ended for the same cause.
	refusals int
}

const lastKey = "the-last-one"

// closeHistory sends the event at which a reader of a feed stops.
func (r *rig) closeHistory() {
	r.emit(simnet.Create(r.last+1, simnet.DID(1), "fund.at.endorse", lastKey, endorsing("fern.example")))
}

// surfaces are the ways to read a daemon. Each returns all that it shows, by question.
var surfaces = map[string]func(*reader) map[string]string{
	"graphql":      (*reader).queries,
	"endorsements": (*reader).endorsers,
	"snapshot":     func(c *reader) map[string]string { return c.feeds("after=snapshot") },
	"log": func(c *reader) map[string]string {
		return c.feeds("after=0-0", "after=0-0&records=true", "after=0-0&collection=fund.at.*")
	},
}

var surfaceNames = slices.Sorted(maps.Keys(surfaces))

// answers reads every surface, from one of them on.
func (c *reader) answers(first int) map[string]string {
	all := map[string]string{}
	for n := range surfaceNames {
		maps.Copy(all, surfaces[surfaceNames[(first+n)%len(surfaceNames)]](c))
	}
	return all
}

func (r *rig) reader(d *testkit.Daemon) *reader { return &reader{rig: r, daemon: d} }

func (c *reader) gets(want map[string]string, first int) {
	c.Helper()
	testkit.Equal(c, "the answers", c.answers(first), want)
}

// open returns the first reply that is not a 503, which must be a 200.
func (c *reader) open(path string) (body io.ReadCloser) {
	client := http.Client{Timeout: time.Minute}
	testkit.Eventually(c, func() error {
		response, err := client.Get(c.daemon.URL + path)
		c.must(err)
		if response.StatusCode == http.StatusOK {
			body = response.Body
			return nil
		}
		defer response.Body.Close()
		text, _ := io.ReadAll(response.Body)
		if response.StatusCode != http.StatusServiceUnavailable {
			c.Fatalf("%s: %s: %s", path, response.Status, text)
		}
		c.refusals++
		return errors.New(string(text))
	})
	return body
}

func (c *reader) get(path string) string {
	body := c.open(path)
	defer body.Close()
	text, err := io.ReadAll(body)
	c.must(err)
	return string(text)
}

func (c *reader) queries() map[string]string {
	answers := map[string]string{}
	ask := func(query string) gjson.Result {
		answers[query] = c.get("/graphql?query=" + url.QueryEscape(query))
		if gjson.Get(answers[query], "errors").Exists() {
			c.Fatalf("%s: %s", query, answers[query])
		}
		return gjson.Get(answers[query], "data.page")
	}
	for _, listing := range listings {
		fields := "createdAt"
		if listing == "orgHypercertsClaimActivity" {
			fields = "title shortDescription contributors { contributionWeight }"
		}
		for after, more := "null", true; more; {
			page := ask(fmt.Sprintf(`{ page: %s(first: 100, after: %s) {
				totalCount edges { node { uri cid %s } } pageInfo { hasNextPage endCursor } } }`, listing, after, fields))
			after, more = page.Get("pageInfo.endCursor").Raw, page.Get("pageInfo.hasNextPage").Bool()
		}
	}
	for _, title := range ask(`{ page: orgHypercertsClaimActivity(first: 5) { edges { node { title } } } }`).Get("edges.#.node.title").Array() {
		ask(fmt.Sprintf(`{ page: orgHypercertsClaimActivity(search: %s) { totalCount edges { node { uri } } } }`, title.Raw))
	}
	return answers
}

func (c *reader) endorsers() map[string]string {
	const top = "/endorsements/top?limit=1000"
	answers := map[string]string{top: c.get(top)}
	for _, subject := range gjson.Get(answers[top], "subjects.#.subject").Array() {
		path := "/endorsements?limit=1000&subject=" + url.QueryEscape(subject.Str)
		answers[path] = c.get(path)
	}
	return answers
}

func (c *reader) feeds(queries ...string) map[string]string {
	answers := map[string]string{}
	for _, query := range queries {
		f := feed{query: query}
		for !c.follow(&f) {
			c.refusals++
		}
		answers["/changes?"+query] = f.events.String()
	}
	return answers
}

// A feed is what an EventSource has read, over all its connections.
type feed struct {
	query, lastID string
	events        strings.Builder
}

// follow reads to the end of a snapshot or of the history, unless the daemon says to reconnect.
func (c *reader) follow(f *feed) (done bool) {
	path := "/changes?" + f.query
	if f.lastID != "" {
		path += "&lastEventId=" + url.QueryEscape(f.lastID)
	}
	body := c.open(path)
	defer body.Close()
	lines := bufio.NewScanner(body)
	for lines.Scan() {
		switch field, value, _ := strings.Cut(lines.Text(), ": "); {
		case field == "id":
			f.lastID = value
		case field == "data":
			f.events.WriteString(value + "\n")
			if f.query != "after=snapshot" && strings.Contains(value, lastKey) {
				return true
			}
		case value == "snapshot-end":
			return true
		case strings.Contains(value, "being loaded again"):
			return false
		}
	}
	c.Fatalf("%s ended early (%v), after:\n%s", path, lines.Err(), &f.events)
	return false
}

// A socket speaks graphql-transport-ws.
type socket struct {
	*rig
	conn *websocket.Conn
}

func (r *rig) socket(d *testkit.Daemon) socket {
	dialer := websocket.Dialer{Subprotocols: []string{"graphql-transport-ws"}}
	conn, response, err := dialer.Dial("ws"+strings.TrimPrefix(d.URL, "http")+"/graphql/ws", nil)
	r.must(err)
	r.must(response.Body.Close())
	r.Cleanup(func() { _ = conn.Close() })
	r.must(conn.WriteJSON(map[string]string{"type": "connection_init"}))
	return socket{r, conn}
}

func (s socket) send(id, query string) {
	s.must(s.conn.WriteJSON(map[string]any{"type": "subscribe", "id": id, "payload": map[string]string{"query": query}}))
}

// next returns the ID and the payload of the next answer.
func (s socket) next() (id, payload string) {
	s.must(s.conn.SetReadDeadline(time.Now().Add(time.Minute)))
	for {
		_, data, err := s.conn.ReadMessage()
		s.must(err)
		if message := gjson.ParseBytes(data); message.Get("payload").Exists() {
			return message.Get("id").Str, message.Get("payload").Raw
		}
	}
}
