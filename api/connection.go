package api

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"endorsed/internal/base/budget"
)

// A meteredListener gives each connection a share of the process's one budget.
type meteredListener struct {
	net.Listener
	budget budget.Budget
}

func (l *meteredListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &connection{Conn: conn, share: l.budget.Share()}, nil
}

// A connection counts each request's line and headers, which net/http holds before any handler runs.
type connection struct {
	net.Conn
	share   *budget.Share
	refusal error

	// mu orders the handler's start with the read by which net/http watches for a hang-up.
	mu       sync.Mutex
	handling bool
}

type connectionKey struct{}

// meter makes a server keep the shares of a meteredListener's connections.
func meter(server *http.Server) {
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		c := conn.(*connection)
		return budget.With(context.WithValue(ctx, connectionKey{}, c), c.share)
	}
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		if state == http.StateIdle || state == http.StateClosed {
			conn.(*connection).endRequest()
		}
	}
	next := server.Handler
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Context().Value(connectionKey{}).(*connection).beginHandling()
		next.ServeHTTP(w, r)
	})
}

func (c *connection) beginHandling() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.handling = true
}

func (c *connection) endRequest() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.handling = false
	c.share.Release()
}

func (c *connection) Read(p []byte) (int, error) {
	if c.refusal != nil {
		return 0, c.refusal
	}
	n, err := c.Conn.Read(p)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.handling || n == 0 {
		return n, err
	}
	held := c.share.AddHead(headWeight(p[:n]))
	if !held {
		c.refuse()
		return 0, c.refusal
	}
	return n, err
}

// headWeight is what part of a head takes once parsed: each header and parameter is an entry in a map.
func headWeight(read []byte) int {
	const entryBytes = 128
	head, _, _ := bytes.Cut(read, []byte("\r\n\r\n"))
	entries := bytes.Count(head, []byte("\n")) + bytes.Count(head, []byte("&"))
	return 2*len(head) + entries*entryBytes
}

// refuse answers for itself, as no route is known yet.
func (c *connection) refuse() {
	body := fmt.Sprintf(`{"error":"ServiceUnavailable","message":%q}`+"\n", budget.ErrBusy)
	_ = c.SetWriteDeadline(time.Now().Add(time.Second))
	_, _ = fmt.Fprintf(c.Conn, "HTTP/1.1 503 Service Unavailable\r\nRetry-After: %s\r\nAccess-Control-Allow-Origin: *\r\n"+
		"Content-Type: application/json\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s", budget.RetryAfter, len(body), body)
	_ = c.Close()
	c.refusal = &net.OpError{Op: "read", Err: budget.ErrBusy} // net/http ends quietly on this kind
}
