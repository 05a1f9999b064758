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
	// maxHeads bounds the request lines and headers that are held. net/http parses them before any handler runs.
	maxHeads = 24 << 20
	// maxLines is of one head. Each becomes an entry in a map, of many times its size.
	maxLines, lineBytes = 200, 128
)

// A doorway is a listener that always has room for one more connection. Past a limit it closes one of
// those whose peer has the most: the longest unchanged, or the one with the largest head. To refuse
// the newcomer instead would let idle connections silence /health, or all who share their proxy.
type doorway struct {
	net.Listener

	mu    sync.Mutex
	open  map[*connection]bool
	peers map[netip.Prefix]load
	total load
}

// A load is what some connections count towards the limits.
type load struct{ connections, heads int }

// A connection's fields are under its doorway's lock.
type connection struct {
	net.Conn
	door *doorway
	peer netip.Prefix // or the client of its last request, if that came through a proxy
	load
	since    time.Time
	lines    int  // of its head
	handling bool // its head has been read
}

type connectionKey struct{}

// newDoorway has a server tell how its connections are doing.
func newDoorway(listener net.Listener, server *http.Server) *doorway {
	d := &doorway{Listener: listener, open: map[*connection]bool{}, peers: map[netip.Prefix]load{}}
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, connectionKey{}, conn)
	}
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		d.update(conn.(*connection), func(c *connection) {
			c.since, c.handling = time.Now(), state != http.StateNew && state != http.StateIdle
			if !c.handling {
				c.load, c.lines = load{connections: 1}, 0
			}
		})
	}
	return d
}

func (d *doorway) Accept() (net.Conn, error) {
	conn, err := d.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &connection{Conn: conn, door: d, peer: clientOf(peerOf(conn.RemoteAddr().String()))}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.open[c] = true
	return c, nil
}

func updateConnection(r *http.Request, change func(*connection)) {
	c := r.Context().Value(connectionKey{}).(*connection)
	c.door.update(c, change)
}

// keepOpen spares the connection of a request that is meant to last.
func keepOpen(r *http.Request) { updateConnection(r, func(c *connection) { c.connections = 0 }) }

func (c *connection) Read(p []byte) (n int, err error) {
	n, err = c.Conn.Read(p)
	c.door.update(c, func(c *connection) {
		if c.handling {
			return
		}
		head, _, _ := bytes.Cut(p[:n], []byte("\r\n\r\n"))
		lines := bytes.Count(head, []byte("\n"))
		c.lines, c.heads = c.lines+lines, c.heads+2*n+lineBytes*lines
		if c.lines > maxLines {
			n = copy(p, "\x00\n\x00\n") // net/http answers 400 to this anywhere in a head, and might pass over an error
		}
	})
	return n, err
}

func (c *connection) Close() error {
	c.door.mu.Lock()
	c.door.forget(c)
	c.door.mu.Unlock()
	return c.Conn.Close()
}

// update changes a connection that is open, and then closes any that leave no room for it.
func (d *doorway) update(c *connection, change func(*connection)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.open[c] {
		return
	}
	d.count(c, -1)
	change(c)
	d.count(c, +1)
	for d.total.connections > maxConnections {
		d.closeGreediest(func(l load) int { return l.connections })
	}
	for d.total.heads > maxHeads {
		d.closeGreediest(func(l load) int { return l.heads })
	}
}

func (d *doorway) closeGreediest(size func(load) int) {
	var worst *connection
	for c := range d.open {
		if size(c.load) > 0 && (worst == nil ||
			cmp.Or(size(d.peers[c.peer])-size(d.peers[worst.peer]), size(c.load)-size(worst.load), worst.since.Compare(c.since)) > 0) {
			worst = c
		}
	}
	d.forget(worst)
	go worst.Conn.Close() //nolint:errcheck // it waits for a read that is under way
}

func (d *doorway) forget(c *connection) {
	d.count(c, -1)
	c.load = load{}
	delete(d.open, c)
}

func (d *doorway) count(c *connection, sign int) {
	with := func(l load) load { return load{l.connections + sign*c.connections, l.heads + sign*c.heads} }
	d.total, d.peers[c.peer] = with(d.total), with(d.peers[c.peer])
	if d.peers[c.peer] == (load{}) {
		delete(d.peers, c.peer)
	}
}
