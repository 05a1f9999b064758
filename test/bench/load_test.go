package bench

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"
)

const connections = 8

// request returns the bytes of a GET, or of a POST if it has a body.
func request(target *url.URL, body string) []byte {
	if body == "" {
		return fmt.Appendf(nil, "GET %s HTTP/1.1\r\nHost: %s\r\n\r\n", target.RequestURI(), target.Host)
	}
	return fmt.Appendf(nil, "POST %s HTTP/1.1\r\nHost: %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s",
		target.RequestURI(), target.Host, len(body), body)
}

// A client speaks just enough HTTP. net/http would cost as much as the server
// that it measures, on the same cores, and so flatter every ratio to /health.
type client struct {
	conn net.Conn
	in   *bufio.Reader
	body bytes.Buffer
}

func (c *client) do(request []byte) error {
	if _, err := c.conn.Write(request); err != nil {
		return err
	}
	status, err := c.in.ReadSlice('\n')
	if err != nil || !bytes.Contains(status, []byte(" 200 ")) {
		return fmt.Errorf("status %q: %w", status, err)
	}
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
	if text := c.body.Bytes(); bytes.Contains(text, []byte(`"errors":`)) {
		return fmt.Errorf("%.300s", text)
	}
	return err
}

// A sample is the times that some requests took, and how long they all took.
type sample struct {
	times   []time.Duration
	elapsed time.Duration
}

func (s sample) rate() float64 { return float64(len(s.times)) / s.elapsed.Seconds() }

func (s sample) p99() time.Duration {
	slices.Sort(s.times)
	return s.times[len(s.times)*99/100].Round(10 * time.Microsecond)
}

// load sends requests in turn, on every connection, while going returns true.
func load(b *testing.B, host string, requests [][]byte, going func() bool) (s sample) {
	var mu sync.Mutex
	var clients sync.WaitGroup
	start := time.Now()
	for n := range connections {
		clients.Go(func() {
			conn, err := net.Dial("tcp", host)
			if err != nil {
				b.Error(err)
				return
			}
			defer conn.Close()
			c := client{conn: conn, in: bufio.NewReaderSize(conn, 64<<10)}
			var times []time.Duration
			for i := n; len(times) == 0 || going(); i += connections {
				sent := time.Now()
				_ = conn.SetDeadline(sent.Add(time.Minute))
				if err := c.do(requests[i%len(requests)]); err != nil {
					b.Error(err)
					return
				}
				times = append(times, time.Since(sent))
			}
			mu.Lock()
			defer mu.Unlock()
			s.times = append(s.times, times...)
		})
	}
	clients.Wait()
	s.elapsed = time.Since(start)
	if b.Failed() {
		b.FailNow()
	}
	return s
}

func lasting(d time.Duration) func() bool {
	end := time.Now().Add(d)
	return func() bool { return time.Now().Before(end) }
}

// roundTrips is the reference for ingest: one small script for each event, one at a time.
func roundTrips(b *testing.B, address string) float64 {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		b.Fatal(err)
	}
	defer conn.Close()
	const script = `redis.call('SADD',KEYS[1],ARGV[1]) redis.call('SET',KEYS[2],ARGV[1]) return 1`
	replies, start, count := bufio.NewReader(conn), time.Now(), 0
	for going := lasting(2 * time.Second); going(); count++ {
		fmt.Fprintf(conn, "EVAL %q 2 set%d cursor %d\r\n", script, count%5000, count)
		if reply, err := replies.ReadString('\n'); reply != ":1\r\n" {
			b.Fatalf("Redis answered %q, %v", reply, err)
		}
	}
	return float64(count) / time.Since(start).Seconds()
}
