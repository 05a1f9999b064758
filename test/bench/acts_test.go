package bench

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"
	"github.com/tidwall/gjson"
)

// An act is what the clients at an address do, each on its own connection. They count the outcomes.
type act func(address string) func(net.Conn, *tally)

const (
	addressHeader = "Fly-Client-IP"
	hostHeader    = "Host: bench\r\n"
	// stay is how long a crowd keeps at it.
	stay = 6 * time.Second
	// These are outcomes.
	fine, none = "200", "none"
)

func (c call) text(headers string) string { return string(request("bench", c.path, headers, c.body)) }

// from gives some requests the address of their client.
func from(address, requests string) []byte {
	return []byte(strings.ReplaceAll(requests, hostHeader, hostHeader+addressHeader+": "+address+"\r\n"))
}

// slowly sends in steps, waits, and reads only the start of the first answer.
func slowly(requests string) act {
	const steps, failed = 10, `{"data":null`
	return func(address string) func(net.Conn, *tally) {
		text := from(address, requests)
		return func(conn net.Conn, t *tally) {
			_ = conn.(*net.TCPConn).SetReadBuffer(4096)
			for part := range slices.Chunk(text, len(text)/steps+1) {
				_, _ = conn.Write(part) // a refusal may close the connection
				time.Sleep(stay / 2 / steps)
			}
			time.Sleep(stay / 2)
			status, start := receive(conn, len(failed))
			if string(start) == failed {
				status = "error"
			}
			t.count(status)
		}
	}
}

// receive returns the status of an answer, and at most some bytes of its body.
func receive(conn net.Conn, most int) (status string, body []byte) {
	response, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // closing would read it all
	if err != nil {
		return none, nil
	}
	body, _ = io.ReadAll(io.LimitReader(response.Body, int64(most)))
	return fmt.Sprint(response.StatusCode), body
}

// exchange returns the code of a GraphQL error, or else the status. A good answer adds what a gjson path finds in it.
func exchange(conn net.Conn, request []byte, path string) string {
	_, _ = conn.Write(request) // then there is no answer either
	status, body := receive(conn, 16<<20)
	if code := gjson.GetBytes(body, "errors.0.extensions.code").Str; code != "" {
		return code
	}
	if status == fine && path != "" {
		return gjson.GetBytes(body, path).Raw
	}
	return status
}

func once(c call, path string) act {
	return func(address string) func(net.Conn, *tally) {
		text := from(address, c.text(""))
		return func(conn net.Conn, t *tally) { t.time(func() string { return exchange(conn, text, path) }) }
	}
}

func repeating(c call) act {
	return func(address string) func(net.Conn, *tally) {
		text := from(address, c.text(""))
		return func(conn net.Conn, t *tally) {
			for going, outcome := lasting(stay), ""; going() && outcome != none; {
				outcome = t.time(func() string { return exchange(conn, text, "") })
			}
		}
	}
}

func idling(string) func(net.Conn, *tally) {
	return func(conn net.Conn, t *tally) {
		_ = conn.SetDeadline(time.Now().Add(stay))
		if _, err := io.Copy(io.Discard, conn); os.IsTimeout(err) {
			t.count("kept")
		} else {
			t.count("closed")
		}
	}
}

// following reads the change feed from now on.
func following(address string) func(net.Conn, *tally) {
	return func(conn net.Conn, t *tally) {
		_ = conn.SetDeadline(time.Now().Add(stay))
		_, _ = conn.Write(from(address, call{path: "/changes"}.text("")))
		status, body := receive(conn, 1<<20)
		if strings.Contains(string(body), likeCollection) {
			status = "readers with events"
		}
		t.count(status)
	}
}

// subscribing counts a socket once for each kind of message that it gets.
func subscribing(times int, document string) act {
	return func(address string) func(net.Conn, *tally) {
		return func(conn net.Conn, t *tally) {
			dialer := websocket.Dialer{
				NetDial:      func(_, _ string) (net.Conn, error) { return conn, nil },
				Subprotocols: []string{"graphql-transport-ws"}, HandshakeTimeout: stay,
			}
			ws, _, err := dialer.Dial("ws://bench/graphql/ws", http.Header{addressHeader: {address}}) //nolint:bodyclose // it needs no closing
			if err != nil {
				t.count("sockets refused")
				return
			}
			_ = conn.SetDeadline(time.Now().Add(stay))
			_ = ws.WriteJSON(vars{"type": "connection_init"})
			for i := range times {
				_ = ws.WriteJSON(vars{"type": "subscribe", "id": fmt.Sprint(i), "payload": vars{"query": document}})
			}
			for _, kind := range kindsOn(ws) {
				t.count("sockets with " + kind)
			}
		}
	}
}

func kindsOn(ws *websocket.Conn) (kinds []string) {
	for _, message, err := ws.ReadMessage(); err == nil; _, message, err = ws.ReadMessage() {
		switch gjson.GetBytes(message, "type").Str {
		case "next":
			kinds = append(kinds, "events")
		case "error":
			kinds = append(kinds, gjson.GetBytes(message, "payload.0.extensions.code").Str)
		}
	}
	if kinds == nil {
		return []string{"nothing"}
	}
	slices.Sort(kinds)
	return slices.Compact(kinds)
}

// either divides the clients at an address between some acts.
func either(acts ...act) act {
	return func(address string) func(net.Conn, *tally) {
		var clients atomic.Int64
		return func(conn net.Conn, t *tally) { acts[int(clients.Add(1))%len(acts)](address)(conn, t) }
	}
}
