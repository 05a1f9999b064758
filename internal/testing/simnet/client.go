package simnet

import (
	"bufio"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"
)

// A client is the server's end of one connection. It sits under the websocket
// and gathers its writes, so that a benchmark does not measure our system calls.
type client struct {
	net.Conn
	socket    *websocket.Conn
	dropAfter int
	pushOnly  bool // a data frame from the client ends it
	wake      chan struct{}
	gone      chan struct{}
	silent    atomic.Bool
	pings     atomic.Int64

	mu     sync.Mutex
	buffer *bufio.Writer
}

func (c *client) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.buffer.Write(p)
}

func (c *client) flush() {
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = c.buffer.Flush() // the reader notices a broken connection
}

// SetWriteDeadline does nothing: the stand-in waits for a slow reader.
func (*client) SetWriteDeadline(time.Time) error { return nil }

// listen answers pings, and closes gone when the connection ends.
func (c *client) listen() {
	c.gone = make(chan struct{})
	c.socket.SetPingHandler(func(data string) error {
		c.pings.Add(1)
		if c.silent.Load() {
			return nil
		}
		defer c.flush()
		return c.socket.WriteControl(websocket.PongMessage, []byte(data), time.Time{})
	})
	go func() {
		defer close(c.gone)
		for {
			if _, _, err := c.socket.NextReader(); err != nil || c.pushOnly {
				return
			}
		}
	}()
}

// A hijacker puts a client between a websocket and its connection.
type hijacker struct {
	http.ResponseWriter
	client *client
}

func (h hijacker) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := http.NewResponseController(h.ResponseWriter).Hijack()
	h.client.Conn, h.client.buffer = conn, bufio.NewWriterSize(conn, 128<<10)
	return h.client, buffers, err
}
