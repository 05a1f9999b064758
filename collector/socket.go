package collector

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/gorilla/websocket"
	"github.com/tidwall/gjson"
)

// readBuffer is large so that a backlog costs few system calls.
const readBuffer = 128 << 10

// A dialer opens sockets.
type dialer struct {
	// dial, if set, guards what is reached, so no proxy may go round it.
	dial      func(ctx context.Context, network, addr string) (net.Conn, error)
	userAgent string
	pace      pace
	patience  *patience // nil is endless
}

var errQuiet = errors.New("the host answers pings but sends no event")

// A patience is how long a connection may keep us waiting. Its owner renews it.
type patience struct{ limit, spent time.Duration }

// A socket is a websocket that fails when its server stops answering.
type socket struct {
	conn  *websocket.Conn
	wire  wire
	frame bytes.Buffer
	pace  pace
	life  context.Context
	end   context.CancelCauseFunc
	// idle, if set, is called within next at each pong that follows a lull. The pong
	// tells a server that has nothing to send from a connection that has died.
	idle func() error
}

// A wire times each read by itself, so that neither a slow sink nor a long
// frame passes for silence.
type wire struct {
	net.Conn
	silence  time.Duration
	patience *patience
	heard    time.Time
}

func (w *wire) Read(p []byte) (int, error) {
	if w.patience != nil && w.patience.spent > w.patience.limit {
		return 0, errQuiet
	}
	began := time.Now()
	if err := w.SetReadDeadline(began.Add(w.silence)); err != nil {
		return 0, err
	}
	n, err := w.Conn.Read(p)
	if n > 0 {
		w.heard = time.Now()
	}
	if n > 0 && w.patience != nil {
		w.patience.spent += w.heard.Sub(began)
	}
	return n, err
}

// open connects to address. The socket closes when ctx ends.
func (d dialer) open(ctx context.Context, address url.URL) (*socket, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	s := &socket{pace: d.pace, life: ctx, end: cancel}

	client := websocket.Dialer{ReadBufferSize: readBuffer}
	if d.dial == nil {
		d.dial, client.Proxy = new(net.Dialer).DialContext, http.ProxyFromEnvironment
	}
	client.NetDialContext = func(_ context.Context, network, addr string) (net.Conn, error) {
		conn, err := d.dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		context.AfterFunc(ctx, func() { conn.Close() })
		s.wire = wire{Conn: conn, silence: d.pace.silence}
		return &s.wire, nil
	}

	request := http.Request{Header: http.Header{"User-Agent": {d.userAgent}}}
	if isV2(&address) {
		client.Subprotocols = []string{"xrpc.v1.json"}
	}
	if user := address.User; user != nil {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
		address.User = nil
	}

	limit := time.AfterFunc(d.pace.silence, func() { cancel(errors.New("the handshake timed out")) })
	defer limit.Stop()
	conn, reply, err := client.DialContext(ctx, address.String(), request.Header) //nolint:bodyclose // the library owns the body
	if err != nil {
		if reply != nil {
			err = refusal(reply, err)
		}
		cancel(err)
		return nil, context.Cause(ctx)
	}
	s.conn, s.wire.patience = conn, d.patience
	go s.keepPinging()
	return s, nil
}

func (s *socket) close() { s.end(nil) }

// refusal explains a failed handshake, in the server's words if it gave an XRPC error.
func refusal(reply *http.Response, err error) error {
	body, _ := io.ReadAll(reply.Body) // the library has kept only its start
	if name := gjson.GetBytes(body, "error").Str; name != "" {
		err = complaint{name, gjson.GetBytes(body, "message").Str}
	}
	return fmt.Errorf("%w: HTTP %d", err, reply.StatusCode)
}

// ping makes a quiet server speak. A failed ping shows as silence.
func (s *socket) ping() {
	_ = s.conn.WriteControl(websocket.PingMessage, nil, time.Now().Add(s.pace.silence))
}

func (s *socket) keepPinging() {
	for {
		select {
		case <-s.life.Done():
			return
		case <-time.After(s.pace.ping):
			s.ping()
		}
	}
}

// next returns a frame that is valid until the next call. A longer one than
// maxFrame is cut one byte past it, and the next call discards the rest.
func (s *socket) next() ([]byte, error) {
	if s.frame.Cap() > readBuffer {
		s.frame = bytes.Buffer{} // one huge frame must not hold its memory for good
	}
	s.frame.Reset()
	_, reader, err := s.await()
	if err != nil {
		return nil, err
	}
	_, err = s.frame.ReadFrom(io.LimitReader(reader, maxFrame+1))
	return s.frame.Bytes(), err
}

// await waits for a frame to begin. Only this wait counts towards a lull.
func (s *socket) await() (kind int, frame io.Reader, err error) {
	if s.idle == nil {
		return s.conn.NextReader()
	}
	began := time.Now()
	s.conn.SetPongHandler(func(string) error {
		if time.Since(began) < s.pace.lull {
			return nil
		}
		return s.idle()
	})
	defer s.conn.SetPongHandler(nil)
	defer time.AfterFunc(s.pace.lull, s.ping).Stop()
	return s.conn.NextReader()
}
