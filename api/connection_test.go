package api_test

import (
	"errors"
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
	r.answerOn(conn).says(http.StatusOK, `"status"`)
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
	r.seat(readers, 4)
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
	r.seat(readers, 4)
	unfinished := "GET /changes HTTP/1.1\r\nHost: test\r\n" + strings.Repeat("A:\r\n", 15_000)
	var held []net.Conn
	for range 30 { // a reader's head stays in memory
		held = append(held, r.begin(unfinished+"\r\n"))
		testkit.Equal(t, "status", r.statusOn(held[len(held)-1]), "200")
	}
	for _, conn := range held[:15] {
		r.isClosed(conn)
	}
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
	for range 20 { // together they are past the limit
		_, _ = io.WriteString(conn, "GET /ready HTTP/1.1\r\nHost: test\r\n"+strings.Repeat("A:\r\n", 15_000)+"\r\n")
		r.answerOn(conn).is(`{"ready":true}`)
	}
}
