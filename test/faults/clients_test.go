package faults

import (
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"endorsed/internal/testing/testkit"
)

// stall sends the start of a request, and then neither writes nor reads.
func (r *rig) stall(d *testkit.Daemon, text string) net.Conn {
	r.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(d.URL, "http://"))
	r.must(err)
	r.Cleanup(func() { _ = conn.Close() })
	r.must(conn.(*net.TCPConn).SetReadBuffer(4096))
	_, err = io.WriteString(conn, text)
	r.must(err)
	return conn
}

func TestSlowAndHalfOpenClientsHoldNobodyUp(t *testing.T) {
	r := newRig(t)
	daemon := r.midStream()
	var headless []net.Conn
	for range 20 {
		headless = append(headless, r.stall(daemon, ""), r.stall(daemon, "GET /health HTTP/1.1\r\nHost: a"))
		r.stall(daemon, "POST /graphql HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\nContent-Length: 100\r\n\r\n{")
		r.stall(daemon, "GET /changes?after=0-0 HTTP/1.1\r\nHost: a\r\n\r\n")
		r.must(r.stall(daemon, "GET /changes HTTP/1.1\r\nHost: a\r\n\r\n").(*net.TCPConn).CloseWrite())
	}
	r.finish(daemon)

	for _, conn := range headless {
		r.must(conn.SetReadDeadline(time.Now().Add(time.Minute)))
		if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatal("the daemon never hangs up on a client that sends no request")
		}
	}
	if code := daemon.Stop(); code != 0 {
		t.Errorf("with clients still stalled, the exit code is %d", code)
	}
}

func TestReadsGoOnDuringIngest(t *testing.T) {
	r := newRig(t)
	r.unsent = history(15_000)
	daemon := r.midStream()
	rest, start, during := r.unsent, r.last, 0
	r.model.Apply(rest...)
	r.unsent, r.last = nil, timeOf(rest[len(rest)-1])
	r.until("the end of the stream", func() bool {
		count := min(500, len(rest)) // so that the stream cannot outrun the reads
		r.stream.Append(rest[:count]...)
		rest = rest[count:]
		var top struct{ Subjects []struct{ Count int } }
		var newest struct {
			Errors []struct{ Message string }
			Data   struct{ Page struct{ Edges []struct{} } }
		}
		r.must(daemon.Get("/endorsements/top", &top))
		r.must(daemon.Post("/graphql", `{"query":"{ page: orgHypercertsClaimActivity { edges { node { title } } } }"}`, &newest))
		if len(top.Subjects) == 0 || len(newest.Errors) > 0 || len(newest.Data.Page.Edges) != 20 {
			t.Fatalf("during ingest the answers were %+v and %+v", top, newest)
		}
		after := r.health(daemon).Cursor
		if start < after && after < r.last {
			during++
		}
		return after == r.last
	})
	if during == 0 {
		t.Error("no read was answered in mid-stream")
	}
	r.agree(daemon)
}
