package bench

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

// A crowd is many clients that send the same bytes slowly, and wait before they read.
type crowd struct {
	name    string
	clients int
	request string
	prepare func(*rig)
}

func crowds() []crowd {
	const host, most = "bench", 1020 // a few connections are left for the small requests
	upload := func(path, body string, size int) string {
		return string(request(host, path, "", body+strings.Repeat(" ", size-len(body))))
	}
	const counts, subjects = "/endorsements/counts", `{"subjects":["fern.example"]}`
	chunked := fmt.Sprintf("POST %s HTTP/1.1\r\nHost: %s\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s%s\r\n0\r\n\r\n",
		counts, host, 2_000_000, subjects, strings.Repeat(" ", 2_000_000-len(subjects)))
	var short strings.Builder
	for i := 0; short.Len() < 64_000; i++ {
		fmt.Fprintf(&short, "%x:\r\n", i)
	}
	cards := func(first int, fields string) string {
		c := graphQL(fmt.Sprintf(`{ networkCosmikCard(first: %d) { edges { node { %s } } } }`, first, fields), nil)
		return string(request(host, c.path, "", c.body))
	}
	const address = `content { ... on NetworkCosmikCardUrlContent { url } }`
	var lists strings.Builder
	for i := range 500 {
		fmt.Fprintf(&lists, "a%d:networkCosmikCard(first:1000){...P}", i)
	}
	aliased := graphQL("{"+lists.String()+"} fragment P on NetworkCosmikCardConnection { edges { node { uri cid did rkey } } }", nil)
	return []crowd{
		{"Uploads of 2 MB", 150, upload(counts, subjects, 2_000_000), nil},
		{"Chunked uploads of 2 MB", 150, chunked, nil},
		{"GraphQL uploads of 1 MB", 300, upload("/graphql", `{"query":"{__typename}"}`, 1_000_000), nil},
		{"Uploads of 19 KB", most, upload("/graphql", `{"query":"{__typename}"}`, 19_000), nil},
		{"One header of 64 KB", most, string(request(host, "/ready", "A: "+strings.Repeat("a", 64_000)+"\r\n", "")), nil},
		{"Short headers, 64 KB in all", most, string(request(host, "/ready", short.String(), "")), nil},
		{"Readers of 0.8 MB answers", 250, strings.Repeat(cards(100, address), 6), func(r *rig) { r.addCards(100, 8000, 0) }},
		{"Pages of 100 records of 1 MB", 20, cards(100, address), func(r *rig) { r.addCards(100, 10, 1_000_000) }},
		{"Pages of 1,000 records", most, cards(1000, "uri "+address), func(r *rig) { r.addCards(1000, 100, 0) }},
		{"Queries of 500 pages of 1,000", most, string(request(host, aliased.path, "", aliased.body)), func(r *rig) { r.addCards(1000, 100, 0) }},
		{"Readers of a hidden account's deletes", 100, string(request(host, "/changes?after=0-0", "", "")), func(r *rig) { r.hideCards(40_000) }},
		{"Readers of a snapshot", 100, string(request(host, "/changes?after=snapshot", "", "")), func(r *rig) { r.addCards(40, 10, 900_000) }},
	}
}

const cardCollection = "network.cosmik.card"

func (r *rig) addCards(count, urlBytes, padding int) {
	body := fmt.Sprintf(`{"type":"URL","content":{"url":"https://a.example/%s"},"padding":%q}`, strings.Repeat("u", urlBytes), strings.Repeat("p", padding))
	for i := range count {
		r.ingest([][]byte{simnet.Create(time.Now().UnixMicro(), simnet.Actor(seed, i), cardCollection, "k", body)})
	}
}

// hideCards deactivates an account that has many records, which each reader must then walk through.
func (r *rig) hideCards(count int) {
	const body = `{"type":"URL","content":{"url":"https://a.example"}}`
	did, now := simnet.Actor(seed, 0), time.Now().UnixMicro()
	var frames [][]byte
	for i := range count {
		frames = append(frames, simnet.Create(now+int64(i), did, cardCollection, fmt.Sprint(i), body))
	}
	r.ingest(append(frames, simnet.Account(now+int64(count), did, "deactivated")))
}

// BenchmarkCrowds gives the peak memory of a nearly empty daemon under each crowd.
func BenchmarkCrowds(b *testing.B) {
	table("Crowds of slow clients", "Crowd", "Clients", "Binary", "Peak RSS", "First statuses", "Small requests answered", "Slowest of those")
	type binary struct{ name, path string }
	binaries := []binary{{name: "today's"}}
	if *baseline != "" {
		binaries = append(binaries, binary{"baseline", *baseline})
	}
	for _, c := range crowds() {
		for _, binary := range binaries {
			r := newRig(b, nil)
			r.binary, r.limit = binary.path, cmp.Or(*limit, "150MiB")
			r.start()
			if c.prepare != nil {
				c.prepare(r)
			}
			var times []time.Duration
			var asked int
			stop := every(50*time.Millisecond, func() {
				asked++
				times = append(times, r.askSmall(asked)...)
			})
			statuses := c.send(r)
			stop()
			row(c.name, "%d | %s | %.0f MB | %s | %d of %d | %.0f ms",
				c.clients, binary.name, r.peakMB(), strings.TrimPrefix(fmt.Sprint(statuses), "map"), len(times), asked, ms(slices.Max(times)))
			r.close()
		}
	}
}

// askSmall returns the time of one of the small requests, if it was answered.
func (r *rig) askSmall(i int) []time.Duration {
	small := []call{
		{path: "/health"}, {path: "/endorsements?subject=fern.example"}, post("/endorsements/counts", vars{"subjects": []string{"fern.example"}}),
		graphQL(`{ networkCosmikCard { totalCount edges { node { uri cid } } } }`, nil),
	}
	c := dial(r.b, r.host())
	defer c.close()
	took, err := c.timed(request(r.host(), small[i%len(small)].path, "", small[i%len(small)].body))
	if err != nil {
		return nil
	}
	return []time.Duration{took}
}

// send counts the clients by their first answers.
func (c crowd) send(r *rig) map[string]int {
	const steps, pause = 10, 300 * time.Millisecond
	statuses, text := map[string]int{}, []byte(c.request)
	var mu sync.Mutex
	var clients sync.WaitGroup
	for range c.clients {
		conn, err := net.Dial("tcp", r.host())
		testkit.Must(r.b, err)
		clients.Go(func() {
			defer conn.Close()
			_ = conn.SetDeadline(time.Now().Add(time.Minute))
			_ = conn.(*net.TCPConn).SetReadBuffer(4096)
			for part := range slices.Chunk(text, len(text)/steps+1) {
				_, _ = conn.Write(part) // a refusal may close the connection
				time.Sleep(pause)
			}
			time.Sleep(steps * pause)
			status := firstStatus(conn)
			mu.Lock()
			defer mu.Unlock()
			statuses[status]++
		})
	}
	clients.Wait()
	return statuses
}

func firstStatus(conn net.Conn) string {
	response, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // closing would read it all
	if err != nil {
		return "none"
	}
	const failed = `{"data":null`
	start, _ := io.ReadAll(io.LimitReader(response.Body, int64(len(failed))))
	if string(start) == failed {
		return "error"
	}
	return fmt.Sprint(response.StatusCode)
}
