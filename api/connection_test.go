package api_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"endorsed/api"
	"endorsed/internal/testing/testkit"
)

// asksHealth uses a connection once more.
func (r *rig) asksHealth(conn net.Conn) net.Conn {
	r.t.Helper()
	_, _ = io.WriteString(conn, head("GET /health", 0)) // the answer shows a failure
	r.answerOn(conn).Says(http.StatusOK, `"status"`)
	return conn
}

// otherPeer returns a connection from another loopback address, which has been used once.
func (r *rig) otherPeer() net.Conn {
	r.t.Helper()
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)}}
	conn, err := dialer.Dial("tcp", strings.TrimPrefix(r.url, "http://"))
	if err != nil {
		r.t.Skipf("there is no second loopback address: %v", err)
	}
	r.t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(30 * time.Second))
	return r.asksHealth(conn)
}

// isClosed reads a connection to its end.
func (r *rig) isClosed(conn net.Conn) {
	r.t.Helper()
	if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
		r.t.Error("a connection past the limit is still open")
	}
}

func TestIdleConnectionsPushOutOnlyTheirOwnKind(t *testing.T) {
	r, readers := newRig(t, api.Config{}), new(crowd)
	kept := r.otherPeer()
	r.addReaders(readers, 4)
	oldest := r.asksHealth(r.begin(""))
	for range 2500 {
		r.begin("")
	}
	newest := r.asksHealth(r.begin("")) // it is accepted after all of those
	r.isClosed(oldest)
	r.asksHealth(kept)
	r.asksHealth(newest)
	r.reaches(readers)
}

func TestHugeHeadsPushOutOnlyTheirOwnKind(t *testing.T) {
	r, readers := newRig(t, api.Config{}), new(crowd)
	kept, idle := r.otherPeer(), r.asksHealth(r.begin(""))
	r.addReaders(readers, 4)
	unfinished := "GET /changes HTTP/1.1\r\nHost: test\r\n" + "A: " + strings.Repeat("a", 60_000) + "\r\n"
	var conns []net.Conn
	for range 240 { // a reader's head stays in memory
		conns = append(conns, r.begin(unfinished+"\r\n"))
		testkit.Equal(t, "status", r.statusOn(conns[len(conns)-1]), "200")
	}
	r.isClosed(conns[0])
	for range 60 {
		r.begin(unfinished)
		r.asksHealth(idle)
	}
	r.asksHealth(r.begin(""))
	r.asksHealth(kept)
	r.reaches(readers)
}

func TestAConnectionsHeadsDoNotAddUp(t *testing.T) {
	r := newRig(t, api.Config{})
	conn := r.begin("")
	for range 250 { // together they are past the limit
		_, _ = io.WriteString(conn, "GET /ready HTTP/1.1\r\nHost: test\r\n"+strings.Repeat("A: "+strings.Repeat("a", 300)+"\r\n", 190)+"\r\n")
		r.answerOn(conn).Is(`{"ready":true}`)
	}
	for _, value := range []string{"", strings.Repeat("a", 100)} { // in its first read, and in a later one
		_, _ = io.WriteString(conn, "GET /ready HTTP/1.1\r\nHost: test\r\n"+strings.Repeat("A:"+value+"\r\n", 201)+"\r\n")
		testkit.Equal(t, "the status of too many lines", r.answerOn(conn).Status, http.StatusBadRequest)
		conn = r.begin("")
	}
}

func TestBehindAProxyAnAddressPushesOutOnlyItsOwnRequests(t *testing.T) {
	r := newRig(t, api.Config{RateLimit: api.RateLimit{AddressHeader: "X-From"}})
	const body = `{"subjects":[]}`
	stall := func(from string) net.Conn {
		conn := r.begin(fmt.Sprintf("%s HTTP/1.1\r\nHost: test\r\nX-From: %s\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", countsLine, from, len(body)))
		testkit.Equal(t, "status once the route reads", r.answerOn(conn).Status, http.StatusContinue)
		return conn
	}
	honest, oldest := stall("192.0.2.1"), stall("192.0.2.2")
	for range 1030 {
		stall("192.0.2.2")
	}
	r.isClosed(oldest)
	_, _ = io.WriteString(honest, body)
	r.answerOn(honest).Is(`{"counts":[]}`)
}
