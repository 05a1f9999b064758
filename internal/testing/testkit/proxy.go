package testkit

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"strconv"
	"strings"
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
}

// StartProxy forwards to a loopback address until the test ends.
func StartProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	p := &Proxy{Addr: listener.Addr().String()}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serve(client, target)
		}
	}()
	return p
}

// SetDelay adds to the round trip of every command.
func (p *Proxy) SetDelay(d time.Duration) { p.delay.Store(int64(d)) }

// LoseReply lets the next command that holds text run, and then hangs up on its sender.
func (p *Proxy) LoseReply(text string) { p.lose.Store(&text) }

// Answer gives an error in Redis's place to every billed command, until it is set to "".
func (p *Proxy) Answer(message string) { p.answer.Store(&message) }

// Lost counts the replies lost.
func (p *Proxy) Lost() int64 { return p.lost.Load() }

// Answered counts the commands answered in Redis's place.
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
	var command bytes.Buffer
	for in := bufio.NewReaderSize(client, 64<<10); readCommand(in, &command) == nil; command.Reset() {
		if message := p.answer.Load(); message != nil && *message != "" && !bytes.Contains(command.Bytes(), []byte("\nhello\r")) {
			p.answered.Add(1)
			_, _ = io.WriteString(client, "-"+*message+"\r\n")
			continue
		}
		if text := p.lose.Load(); text != nil && bytes.Contains(command.Bytes(), []byte(*text)) && p.lose.CompareAndSwap(text, nil) {
			losing.Store(true)
		}
		time.Sleep(time.Duration(p.delay.Load()))
		_, _ = server.Write(command.Bytes())
	}
}

// readCommand copies one RESP array of strings.
func readCommand(in *bufio.Reader, out *bytes.Buffer) error {
	length := func() (int, error) {
		line, err := in.ReadSlice('\n')
		if err != nil {
			return 0, err
		}
		out.Write(line)
		return strconv.Atoi(strings.TrimSpace(string(line[1:])))
	}
	count, err := length()
	for ; count > 0 && err == nil; count-- {
		var size int
		size, err = length()
		if err == nil {
			out.Grow(size + len("\r\n"))
			rest := out.AvailableBuffer()[:size+len("\r\n")]
			_, err = io.ReadFull(in, rest)
			out.Write(rest)
		}
	}
	return err
}
