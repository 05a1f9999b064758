package bench

import (
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"testing"
	"time"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

// BenchmarkPeer keeps to the collections and queries that other indexers have.
func BenchmarkPeer(b *testing.B) {
	if *peer == "" {
		b.Skip("needs -graphql-url")
	}
	target, err := url.Parse(*peer)
	testkit.Must(b, err)
	if *listen != "" {
		feedPeer(b, simnet.Generate(seed, *events, actors))
	}
	table("A peer", "Query", "Result")
	for _, q := range commonQueries {
		b.Run(q.name, func(b *testing.B) { // so that a query that the peer refuses fails alone
			var requests [][]byte
			for _, c := range q.calls() {
				requests = append(requests, request(target.Host, target.RequestURI(), "", c.body))
			}
			next := func(i int) []byte { return requests[i%len(requests)] }
			s := load(b, target.Host, next, time.Duration(*rounds)**duration)
			row(q.name, "%.0f/s, p99 %s", s.rate(), s.p99())
			b.SkipNow() // once is enough
		})
	}
}

// feedPeer serves the stream until the peer's count of activities has stood still for a while.
func feedPeer(b *testing.B, frames [][]byte) {
	listener, err := net.Listen("tcp", *listen)
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = listener.Close() })
	stream, probe := new(simnet.Jetstream), &testkit.Daemon{URL: *peer}
	stream.Append(frames...)
	go func() { _ = http.Serve(listener, stream) }()
	fmt.Fprintf(os.Stderr, "point the peer at ws://%s/subscribe\n", listener.Addr())
	const still, patience = 10 * time.Second, 5 * time.Minute
	for count, changed := 0, time.Now(); count == 0 || time.Since(changed) < still; time.Sleep(time.Second) {
		var reply struct {
			Data struct{ A struct{ TotalCount int } }
		}
		if probe.Post("", `{"query":"{a: orgHypercertsClaimActivity(first: 1) {totalCount}}"}`, &reply) == nil && reply.Data.A.TotalCount != count {
			count, changed = reply.Data.A.TotalCount, time.Now()
		}
		if time.Since(changed) > patience {
			b.Fatal("the peer shows no activities")
		}
	}
}
