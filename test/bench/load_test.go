package bench

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http/httputil"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"endorsed/internal/testing/testkit"
)

const connections = 8

// request returns the bytes of a GET, or of a POST if it has a body. Headers end in CRLF.
func request(host, path, headers, body string) []byte {
	if body == "" {
		return fmt.Appendf(nil, "GET %s HTTP/1.1\r\nHost: %s\r\n%s\r\n", path, host, headers)
	}
	return fmt.Appendf(nil, "POST %s HTTP/1.1\r\nHost: %s\r\n%sContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s",
		path, host, headers, len(body), body)
}

// A source returns the ith request of a query, for any i.
type source func(i int) []byte

// A client speaks just enough HTTP. net/http would cost as much as the server
// that it measures, on the same cores, and so flatter every ratio to /health.
type client struct {
	conn net.Conn
	in   *bufio.Reader
	body bytes.Buffer
}

func dial(b *testing.B, host string) *client {
	conn, err := net.Dial("tcp", host)
	testkit.Must(b, err)
	return &client{conn: conn, in: bufio.NewReaderSize(conn, 64<<10)}
}

func (c *client) close() { _ = c.conn.Close() }

// timed returns how long the answer took, which is then in c.body.
func (c *client) timed(request []byte) (time.Duration, error) {
	_ = c.conn.SetDeadline(time.Now().Add(2 * time.Minute))
	sent := time.Now()
	err := c.do(request)
	return time.Since(sent), err
}

func (c *client) do(request []byte) error {
	if _, err := c.conn.Write(request); err != nil {
		return err
	}
	status, err := c.in.ReadSlice('\n')
	if err != nil {
		return err
	}
	ok := bytes.Contains(status, []byte(" 200 "))
	length := int64(-1)
	for {
		line, err := c.in.ReadSlice('\n')
		if err != nil {
			return err
		}
		if len(line) <= len("\r\n") {
			break
		}
		if value, ok := bytes.CutPrefix(line, []byte("Content-Length:")); ok {
			length, _ = strconv.ParseInt(string(bytes.TrimSpace(value)), 10, 64)
		}
	}
	c.body.Reset()
	if length >= 0 {
		_, err = io.CopyN(&c.body, c.in, length)
	} else {
		_, err = c.body.ReadFrom(httputil.NewChunkedReader(c.in))
		if err == nil {
			_, err = c.in.Discard(len("\r\n"))
		}
	}
	if text := c.body.Bytes(); err == nil && (!ok || bytes.Contains(text, []byte(`"errors":`))) {
		return fmt.Errorf("refused: %.300s", text)
	}
	return err
}

// A sample is the times that some requests took, and how long they all took.
type sample struct {
	times   []time.Duration
	elapsed time.Duration
}

func (s sample) rate() float64 { return float64(len(s.times)) / s.elapsed.Seconds() }

func (s sample) p99() time.Duration { return percentile(s.times, 99).Round(10 * time.Microsecond) }

// startLoad sends requests in turn, on every connection, until stop is called. A failed request ends the benchmark then.
func startLoad(b *testing.B, host string, next source) (stop func() sample) {
	var stopped atomic.Bool
	var clients sync.WaitGroup
	times, failures := make([][]time.Duration, connections), make([]error, connections)
	start := time.Now()
	for n := range connections {
		c := dial(b, host)
		clients.Go(func() {
			defer c.close()
			for i := n; failures[n] == nil && (i == n || !stopped.Load()); i += connections {
				var took time.Duration
				took, failures[n] = c.timed(next(i))
				times[n] = append(times[n], took)
			}
		})
	}
	return func() sample {
		stopped.Store(true)
		clients.Wait()
		if !b.Failed() {
			testkit.Must(b, errors.Join(failures...))
		}
		return sample{slices.Concat(times...), time.Since(start)}
	}
}

func load(b *testing.B, host string, next source, d time.Duration) sample {
	stop := startLoad(b, host, next)
	time.Sleep(d)
	return stop()
}

func lasting(d time.Duration) func() bool {
	end := time.Now().Add(d)
	return func() bool { return time.Now().Before(end) }
}

// alone times count requests from the ith, one after another on one connection.
func alone(b *testing.B, host string, next source, i, count int) (times []time.Duration) {
	c := dial(b, host)
	defer c.close()
	testkit.Must(b, c.do(request(host, "/ready", "", ""))) // so that no time includes the accept
	for n := range count {
		took, err := c.timed(next(i + n))
		testkit.Must(b, err)
		times = append(times, took)
	}
	return times
}

// every repeats step in the background, with a pause between. Its stop waits for the last step.
func every(pause time.Duration, step func()) (stop func()) {
	var stopped atomic.Bool
	var loop sync.WaitGroup
	loop.Go(func() {
		for !stopped.Load() {
			step()
			time.Sleep(pause)
		}
	})
	return func() {
		stopped.Store(true)
		loop.Wait()
	}
}
