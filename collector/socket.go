package collector

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/gorilla/websocket"
	"github.com/tidwall/gjson"
)

// A pace has the waits of a connection, so that tests can shorten them.
type pace struct {
	ping       time.Duration // between our pings
	silence    time.Duration // without a byte, before a socket or handshake is given up
	quiet      time.Duration // without an event, before another host is tried
	probe      time.Duration // for which a probe listens to a labeler
	first      time.Duration // for which a host's first event is awaited, by a probe or after a firehose's seq
	round      time.Duration // between probes of the earlier hosts
	trial      time.Duration // for which an earlier host must stay connected to such a probe
	lull       time.Duration // without a frame, before a labeler or a firehose has sent all that it has
	healthy    time.Duration // of hearing from the server, before past failures are forgotten
	firstRetry time.Duration
	lastRetry  time.Duration
}

var usualPace = pace{
	ping:       10 * time.Second,
	silence:    35 * time.Second,
	quiet:      2 * time.Minute,
	probe:      2 * time.Second,
	first:      5 * time.Second,
	round:      20 * time.Second,
	trial:      10 * time.Second,
	lull:       2 * time.Second,
	healthy:    30 * time.Second,
	firstRetry: 150 * time.Millisecond,
	lastRetry:  30 * time.Second,
}

func (p pace) orUsual() pace { return cmp.Or(p, usualPace) }

// A stream is what differs between a source of events and a labeler. Its errors
// end the connection, and those from submit end the run.
type stream interface {
	// address says where to dial, given the failures since the last healthy
	// connection and the error that ended the last one.
	address(ctx context.Context, failures int, last error) (*url.URL, error)
	// opened is called before the first frame of a connection.
	opened(ctx context.Context, s *socket) error
	// handle takes a frame from socket.next.
	handle(ctx context.Context, frame []byte, now time.Time) error
}

// A dialer opens sockets.
type dialer struct {
	// dial, if set, guards what is reached, so no proxy may go round it.
	dial      func(ctx context.Context, network, addr string) (net.Conn, error)
	userAgent string
	pace      pace
}

// follow keeps a stream connected, with a growing wait after each failure. It returns nil
// when ctx ends, or else the sink's error.
func (d dialer) follow(ctx context.Context, name string, source stream, m *monitor) error {
	defer m.enter(Stopped)
	m.enter(Connecting)
	waits := backoff.ExponentialBackOff{
		InitialInterval: d.pace.firstRetry, MaxInterval: d.pace.lastRetry, Multiplier: 2, RandomizationFactor: 0.3,
	}
	var last error
	for failures := 0; ctx.Err() == nil; {
		var alive time.Duration
		address, err := source.address(ctx, failures, last)
		if err == nil {
			alive, err = d.connect(ctx, address, source, m)
		}
		if fatal, ok := errors.AsType[sinkError](err); ok || ctx.Err() != nil {
			return unlessEnded(ctx, fatal.error)
		}
		last = err
		goingBack := errors.As(err, new(earlierHost))
		if goingBack || alive >= d.pace.healthy {
			failures = 0
			waits.Reset()
		}
		if goingBack {
			continue
		}
		failures++
		m.update(func(s *Status) {
			s.State, s.LastError = Connecting, err.Error()
			s.Reconnects++
		})
		wait := waits.NextBackOff()
		slog.Warn("stream failed; retrying", "stream", name, "host", m.Status().Host, "in", wait.Round(time.Millisecond), "error", err)
		sleep(ctx, wait)
	}
	return nil
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// connect reads one connection to its end, and says for how long the server gave signs of life.
func (d dialer) connect(ctx context.Context, address *url.URL, source stream, m *monitor) (alive time.Duration, err error) {
	m.update(func(s *Status) { s.Host = address.Host })
	socket, err := d.open(ctx, *address)
	if err != nil {
		return 0, err
	}
	defer socket.end(nil)
	if err := source.opened(ctx, socket); err != nil {
		return 0, err
	}
	m.enter(Connected)
	began := time.Now()
	for err == nil && ctx.Err() == nil {
		var frame []byte
		if frame, err = socket.next(); err == nil {
			m.update(func(s *Status) { s.LastFrame = socket.conn.heard })
			err = source.handle(ctx, frame, socket.conn.heard)
		}
	}
	return socket.conn.heard.Sub(began), err
}

// ErrSilent is a probe's result for a socket that stays open and sends nothing, as a quiet host and many a wrong URL do.
var ErrSilent = errors.New("it accepts a connection but has sent nothing, so it may not be a stream of events")

// probe gives frames to check until that is done, the limit has passed or the socket closes. It returns check's last error.
func (d dialer) probe(ctx context.Context, address *url.URL, limit time.Duration, check func(frame []byte) (done bool, err error)) error {
	socket, err := d.open(ctx, *address)
	if err != nil {
		return err
	}
	defer socket.end(nil)
	defer time.AfterFunc(limit, func() { socket.end(nil) }).Stop()
	result := ErrSilent
	for done := false; !done; {
		frame, err := socket.next()
		if err != nil && socket.ctx.Err() == nil && errors.Is(result, ErrSilent) {
			return fmt.Errorf("it hung up without sending anything: %w", err)
		}
		if err != nil {
			break
		}
		done, result = check(frame)
	}
	return result
}

// readBuffer is large so that a backlog costs few system calls.
const readBuffer = 128 << 10

// A socket is a websocket that fails when its server stops answering. It pings, so that
// a server which has nothing to send can be told from a connection that has died.
type socket struct {
	ws    *websocket.Conn
	conn  timedConn
	frame bytes.Buffer
	pace  pace
	ctx   context.Context // ends when the socket closes
	end   context.CancelCauseFunc
	// idle, if set, is called within next at each pong that follows a lull.
	idle func() error
}

// open connects to address. The socket closes when ctx ends.
func (d dialer) open(ctx context.Context, address url.URL) (*socket, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	s := &socket{pace: d.pace, ctx: ctx, end: cancel}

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
		s.conn = timedConn{Conn: conn, silence: d.pace.silence}
		return &s.conn, nil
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
	ws, reply, err := client.DialContext(ctx, address.String(), request.Header) //nolint:bodyclose // the library owns the body
	if err != nil {
		if reply != nil {
			err = refusal(reply, err)
		}
		cancel(err)
		return nil, context.Cause(ctx)
	}
	s.ws = ws
	go func() {
		for sleep(ctx, d.pace.ping) {
			s.ping()
		}
	}()
	return s, nil
}

// refusal explains a failed handshake, in the server's words if it gave an XRPC error.
func refusal(reply *http.Response, err error) error {
	body, _ := io.ReadAll(reply.Body) // the library has kept only its start
	if name := gjson.GetBytes(body, "error").Str; name != "" {
		err = hostError{name, gjson.GetBytes(body, "message").Str}
	}
	return fmt.Errorf("%w: HTTP %d", err, reply.StatusCode)
}

// ping makes a quiet server speak. A failed ping shows as silence.
func (s *socket) ping() {
	_ = s.ws.WriteControl(websocket.PingMessage, nil, time.Now().Add(s.pace.silence))
}

// next returns a frame that is valid until the next call. A longer one than
// maxFrame is cut one byte past it, and the next call discards the rest.
func (s *socket) next() ([]byte, error) {
	if s.frame.Cap() > readBuffer {
		s.frame = bytes.Buffer{} // one huge frame must not keep its memory for good
	}
	s.frame.Reset()
	_, reader, err := s.await()
	if err == nil {
		_, err = s.frame.ReadFrom(io.LimitReader(reader, maxFrame+1))
	}
	if err != nil {
		return nil, cmp.Or(context.Cause(s.ctx), err)
	}
	return s.frame.Bytes(), nil
}

// await waits for a frame to begin. Only this wait counts towards a lull.
func (s *socket) await() (kind int, frame io.Reader, err error) {
	if s.idle == nil {
		return s.ws.NextReader()
	}
	began := time.Now()
	s.ws.SetPongHandler(func(string) error {
		if time.Since(began) < s.pace.lull {
			return nil
		}
		return s.idle()
	})
	defer s.ws.SetPongHandler(nil)
	defer time.AfterFunc(s.pace.lull, s.ping).Stop()
	return s.ws.NextReader()
}

var errQuiet = errors.New("the host answers pings but sends no event")

// A timedConn times each read by itself, so that neither a slow sink nor a long frame passes for silence.
type timedConn struct {
	net.Conn
	silence time.Duration
	heard   time.Time
	// quietLeft, if set, is how much longer the server may keep us waiting. Its owner renews it.
	quietLeft *time.Duration
}

func (c *timedConn) Read(p []byte) (int, error) {
	if c.quietLeft != nil && *c.quietLeft < 0 {
		return 0, errQuiet
	}
	began := time.Now()
	if err := c.SetReadDeadline(began.Add(c.silence)); err != nil {
		return 0, err
	}
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.heard = time.Now()
	}
	if n > 0 && c.quietLeft != nil {
		*c.quietLeft -= c.heard.Sub(began)
	}
	return n, err
}
