package testkit

import (
	"bufio"
	"bytes"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"time"
)

// A Proxy stands between a client and Redis, and makes the way slow or faulty.
type Proxy struct {
	Addr string

	delay          atomic.Int64
	lose, answer   atomic.Pointer[string]
	lost, answered atomic.Int64
	commitsLeft    atomic.Pointer[atomic.Int64]
}

// StartProxy forwards to a loopback address until the test ends.
func StartProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	p := &Proxy{}
	p.Addr = accept(t, "127.0.0.1:0", func(client net.Conn) { p.serve(client, target) }).Addr().String()
	return p
}

// accept serves each connection to an address until the test ends, or the listener is closed.
func accept(t testing.TB, address string, serve func(net.Conn)) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", address)
	Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go serve(client)
		}
	}()
	return listener
}

// SetDelay adds to the round trip of every command.
func (p *Proxy) SetDelay(d time.Duration) { p.delay.Store(int64(d)) }

// LoseReply lets the next command that holds text run, and then hangs up on its sender.
func (p *Proxy) LoseReply(text string) { p.lose.Store(&text) }

// Answer gives an error in Redis's place to every command but the handshake, until it is set to "".
func (p *Proxy) Answer(message string) { p.answer.Store(&message) }

// AllowCommits lets so many more commits through, and hangs up on the sender of each later one.
func (p *Proxy) AllowCommits(count int64) {
	left := new(atomic.Int64)
	left.Store(count)
	p.commitsLeft.Store(left)
}

// Lost counts the replies lost, and the commits not allowed.
func (p *Proxy) Lost() int64 { return p.lost.Load() }

// Answered counts the billed commands answered in Redis's place.
func (p *Proxy) Answered() int64 { return p.answered.Load() }

func (p *Proxy) serve(client net.Conn, target string) {
	defer client.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	var losing atomic.Bool
	go func() {
		defer client.Close()
		for buffer := make([]byte, 64<<10); ; {
			n, err := server.Read(buffer)
			if err != nil {
				return
			}
			if losing.Load() {
				p.lost.Add(1)
				return
			}
			_, _ = client.Write(buffer[:n])
		}
	}()
	for in := bufio.NewReaderSize(client, 64<<10); ; {
		command, err := readMessage(in)
		if err != nil {
			return
		}
		name := command.words[0]
		if answer := p.answer.Load(); answer != nil && *answer != "" && name != "hello" {
			if !slices.Contains(unbilled, name) {
				p.answered.Add(1)
			}
			_, _ = client.Write(failure(*answer))
			continue
		}
		if left := p.commitsLeft.Load(); left != nil && name == "evalsha" && left.Add(-1) < 0 {
			p.lost.Add(1)
			return
		}
		if text := p.lose.Load(); text != nil && bytes.Contains(command.raw, []byte(*text)) && p.lose.CompareAndSwap(text, nil) {
			losing.Store(true)
		}
		time.Sleep(time.Duration(p.delay.Load()))
		_, _ = server.Write(command.raw)
	}
}
