package api

import (
	"bytes"
	"cmp"
	"context"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"
)

// The limits on connections. Readers of the feed have their own, and are not among the first.
const (
	maxConnections = 1024
	// maxHeads bounds the memory of all heads together.
	maxHeads = 24 << 20
	// maxLines is of one head. Each becomes an entry in a map, of many times its size.
	maxLines, lineBytes = 200, 128
)

// An evictingListener always has room for one more connection. Past a limit it closes one of those
// whose peer has the most: the longest unchanged, or the one with the largest head. To refuse the
// newcomer instead would let idle connections silence /health, or all who share their proxy.
//
// A head is a request's line and headers. net/http reads and parses it before any handler runs,
// so the only place to count it is Read. It counts until its request has been answered.
type evictingListener struct {
	net.Listener

	mu    sync.Mutex
	open  map[*connection]bool
	peers map[netip.Prefix]load
	total load
}

// A load is what some connections count towards the limits.
type load struct{ connections, heads int }

// A connection's fields are under its listener's lock.
type connection struct {
	net.Conn
	listener *evictingListener
	peer     netip.Prefix // or the client of its last request, if that came through a proxy
	load     load
	since    time.Time
	lines    int  // of its head
	handling bool // its head has been read
}

type connectionKey struct{}

// limitConnections wraps a listener, and has the server report the state of each connection to it.
func limitConnections(listener net.Listener, server *http.Server) *evictingListener {
	l := &evictingListener{Listener: listener, open: map[*connection]bool{}, peers: map[netip.Prefix]load{}}
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, connectionKey{}, conn)
	}
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		l.update(conn.(*connection), func(c *connection) {
			c.since, c.handling = time.Now(), state != http.StateNew && state != http.StateIdle
			if !c.handling {
				c.load, c.lines = load{connections: 1}, 0
			}
		})
	}
	return l
}

func (l *evictingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	peer, _ := netip.ParseAddrPort(conn.RemoteAddr().String())
	c := &connection{Conn: conn, listener: l, peer: clientOf(peer.Addr())}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open[c] = true
	return c, nil
}

func updateConnection(r *http.Request, change func(*connection)) {
	c := r.Context().Value(connectionKey{}).(*connection)
	c.listener.update(c, change)
}

// keepOpen spares the connection of a request that is meant to last.
func keepOpen(r *http.Request) { updateConnection(r, func(c *connection) { c.load.connections = 0 }) }

func (c *connection) Read(p []byte) (n int, err error) {
	n, err = c.Conn.Read(p)
	c.listener.update(c, func(c *connection) {
		if c.handling {
			return
		}
		head, _, _ := bytes.Cut(p[:n], []byte("\r\n\r\n"))
		lines := bytes.Count(head, []byte("\n"))
		c.lines, c.load.heads = c.lines+lines, c.load.heads+2*n+lineBytes*lines
		if c.lines > maxLines {
			n = copy(p, "\x00\n\x00\n") // net/http answers 400 to this anywhere in a head, and might pass over an error
		}
	})
	return n, err
}

func (c *connection) Close() error {
	c.listener.mu.Lock()
	c.listener.forget(c)
	c.listener.mu.Unlock()
	return c.Conn.Close()
}

// update changes a connection that is open, and then closes any that leave no room for it.
func (l *evictingListener) update(c *connection, change func(*connection)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.open[c] {
		return
	}
	l.count(c, -1)
	change(c)
	l.count(c, +1)
	for l.total.connections > maxConnections {
		l.closeGreediest(func(of load) int { return of.connections })
	}
	for l.total.heads > maxHeads {
		l.closeGreediest(func(of load) int { return of.heads })
	}
}

func (l *evictingListener) closeGreediest(size func(load) int) {
	var worst *connection
	for c := range l.open {
		if size(c.load) > 0 && (worst == nil ||
			cmp.Or(size(l.peers[c.peer])-size(l.peers[worst.peer]), size(c.load)-size(worst.load), worst.since.Compare(c.since)) > 0) {
			worst = c
		}
	}
	l.forget(worst)
	go worst.Conn.Close() //nolint:errcheck // it waits for a read that is under way
}

func (l *evictingListener) forget(c *connection) {
	l.count(c, -1)
	c.load = load{}
	delete(l.open, c)
}

func (l *evictingListener) count(c *connection, sign int) {
	with := func(sum load) load {
		return load{sum.connections + sign*c.load.connections, sum.heads + sign*c.load.heads}
	}
	l.total, l.peers[c.peer] = with(l.total), with(l.peers[c.peer])
	if l.peers[c.peer] == (load{}) {
		delete(l.peers, c.peer)
	}
}
