package api

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/gorilla/websocket"
	"github.com/labstack/echo/v4"

	"endorsed/internal/base/fair"
	"endorsed/internal/graphql"
	"endorsed/internal/web/reply"
)

const (
	subprotocol     = "graphql-transport-ws"
	maxMessageBytes = 64 << 10
	closeTimeout    = time.Second
)

// A socket is a WebSocket with no queue: one goroutine sends at the client's
// pace, and takes the client's messages one by one from a listener.
type socket struct {
	conn *websocket.Conn
	// ctx ends the socket. A *closure as its cause is told to the client.
	ctx      context.Context
	end      context.CancelCauseFunc
	incoming chan incoming
}

// An incoming message has what gives its room back.
type incoming struct {
	data []byte
	give func()
}

// A closure is a reason to close a socket.
type closure struct {
	code   int
	reason string
}

func (c *closure) Error() string { return c.reason }

func (s *server) openSocket(c echo.Context, queries *graphql.Server) error {
	ctx, err := s.seat(c)
	if err != nil {
		return err
	}
	upgrader := websocket.Upgrader{
		Subprotocols: []string{subprotocol}, HandshakeTimeout: slowReader,
		CheckOrigin: func(*http.Request) bool { return true },
		Error: func(_ http.ResponseWriter, _ *http.Request, status int, cause error) {
			c.Error(reply.Problem(status, "this route takes a WebSocket with the protocol %s (%v)", subprotocol, cause))
		},
	}
	conn, err := upgrader.Upgrade(c.Response(), c.Request(), c.Response().Header())
	c.Response().Committed = true // the connection is answered or hijacked
	if err != nil {
		return err
	}
	defer conn.Close()
	ws := &socket{conn: conn, incoming: make(chan incoming)}
	ws.ctx, ws.end = context.WithCancelCause(ctx)
	context.AfterFunc(ws.ctx, ws.close)
	session := &session{socket: ws, server: s, queries: queries, request: c.Request()}
	var running sync.WaitGroup
	running.Go(session.run)
	ws.listen()
	running.Wait()
	return nil
}

// listen reads on after the end, until the client closes too: unread bytes would
// reset the connection, and the client might not learn why it was closed.
func (ws *socket) listen() {
	heard := func(string) error { return ws.conn.SetReadDeadline(time.Now().Add(idleTimeout)) }
	ws.conn.SetPongHandler(heard)
	ws.conn.SetReadLimit(maxMessageBytes)
	for {
		_ = heard("")
		var m incoming
		_, source, err := ws.conn.NextReader()
		if err == nil {
			m.data, m.give, err = fair.Read(ws.ctx, source, maxMessageBytes)
		}
		if err != nil {
			ws.end(err)
			if errors.Is(err, websocket.ErrReadLimit) {
				_, _ = io.Copy(io.Discard, ws.conn.NetConn())
			}
			return
		}
		select {
		case ws.incoming <- m:
		case <-ws.ctx.Done():
			m.give()
		}
	}
}

func (ws *socket) close() {
	why, given := errors.AsType[*closure](context.Cause(ws.ctx))
	if !given {
		why = &closure{websocket.CloseGoingAway, "Reconnect"}
	}
	time.AfterFunc(closeTimeout, func() { _ = ws.conn.Close() })
	_ = ws.conn.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(why.code, why.reason), time.Now().Add(closeTimeout))
}

// write sends some parts as one message. A failure ends the socket.
func (ws *socket) write(parts ...[]byte) {
	if ws.ctx.Err() != nil {
		return
	}
	_ = ws.conn.SetWriteDeadline(time.Now().Add(slowReader))
	w, err := ws.conn.NextWriter(websocket.TextMessage)
	if err == nil {
		for _, part := range parts {
			_, _ = w.Write(part) // Close reports it
		}
		err = w.Close()
	}
	if err != nil {
		ws.end(err)
	}
}

func (ws *socket) ping() {
	err := ws.conn.WriteControl(websocket.PingMessage, nil, time.Now().Add(slowReader))
	if err != nil {
		ws.end(err)
	}
}
