package testkit

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha1"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// upstashIdle is a guess on the short side, since Upstash does not state its own.
// A blocking read does not count as idle, as in Redis.
const upstashIdle = 30 * time.Second

// An Upstash stands before a real Redis, and makes it behave as the hosted one may:
//
//   - A request or a reply of over 10 MiB is refused.
//   - A plain read goes to a replica that lags, unless its connection made the last commit.
//   - Lua unpacks few values at once. It allows fewer than the real one, to hold us to our margin.
//   - ZUNION takes no plain sets.
//   - INFO gives the size of the data under another name.
//   - An idle connection is closed. As under TLS, its client learns that only by sending a command.
type Upstash struct {
	// Limit is the most bytes of a request or a reply. Refused counts those over it, and Stale the replica's answers.
	Limit, Refused, Stale atomic.Int64
	// Open counts the connections that neither side has closed.
	Open atomic.Int64

	primary *Redis
	replica *laggard
	scripts sync.Map // the digest of each script, to that of its guarded form
	writer  atomic.Pointer[session]
	leave   context.CancelFunc
}

// StartUpstash starts an empty Redis whose Addr and URL lead through an Upstash. Its own client goes straight to it.
func StartUpstash(t testing.TB, args ...string) *Redis {
	t.Helper()
	r := StartPlain(t, append(args, "--repl-diskless-sync-delay", "0")...)
	r.Upstash = &Upstash{primary: r, replica: startLaggard(t, r)}
	r.Upstash.Limit.Store(10 << 20)
	r.Addr = "127.0.0.1:" + FreePort(t)
	r.URL = "redis://" + r.Addr
	r.Upstash.listen()
	return r
}

// Freeze keeps the replica where it is, once it has all that came before, until the returned function is called.
func (u *Upstash) Freeze() (thaw func()) { return u.replica.freeze() }

func (u *Upstash) listen() {
	ctx, leave := context.WithCancel(context.Background())
	listener := accept(u.primary.t, u.primary.Addr, func(client net.Conn) { u.serve(ctx, client) })
	u.leave = func() {
		_ = listener.Close()
		leave()
	}
}

// A session is one client, with a connection of its own to each server.
type session struct {
	*Upstash
	primary, replica *bufio.ReadWriter
}

func (u *Upstash) serve(ctx context.Context, client net.Conn) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	context.AfterFunc(ctx, func() { _ = client.Close() })
	s := &session{Upstash: u, primary: dial(ctx, u.primary.direct), replica: dial(ctx, u.replica.direct)}
	commands := make(chan message, 16) // read ahead, to see the client leave during a blocking read
	go func() {
		defer hangUp()
		defer close(commands)
		for in := bufio.NewReader(client); ; {
			command, err := readMessage(in)
			if err != nil {
				return
			}
			commands <- command
		}
	}()
	if idle := s.converse(client, commands); idle {
		<-commands
	}
}

// converse answers commands until either side leaves, or none has come for too long.
func (s *session) converse(client net.Conn, commands <-chan message) (idle bool) {
	s.Open.Add(1)
	defer s.Open.Add(-1)
	for {
		select {
		case <-time.After(upstashIdle):
			return true
		case command, ok := <-commands:
			if !ok || len(command.words) == 0 { // such as the store's probe for TLS
				return false
			}
			reply := s.answer(command)
			if len(reply) == 0 {
				return false
			}
			_, _ = client.Write(reply)
		}
	}
}

func dial(ctx context.Context, address string) *bufio.ReadWriter {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return nil
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	return bufio.NewReadWriter(bufio.NewReader(conn), bufio.NewWriter(conn))
}

// ask returns the zero message if the server is away.
func ask(server *bufio.ReadWriter, command []byte) message {
	if server == nil {
		return message{}
	}
	_, _ = server.Write(command)
	_ = server.Flush()
	reply, err := readMessage(server.Reader)
	if err != nil {
		return message{}
	}
	return reply
}

func (s *session) answer(command message) []byte {
	size, limit := len(command.raw), int(s.Limit.Load())
	var reply []byte
	if size <= limit {
		reply = s.route(command)
		size = len(reply)
	}
	if size <= limit {
		return reply
	}
	s.Refused.Add(1)
	return failure(fmt.Sprintf("ERR max request size exceeded. Limit: %d bytes, Actual: %d bytes", limit, size))
}

const unpackGuard = `local function unpack(list, from, to)
  if (to or #list) - (from or 1) >= 1024 then error('registry overflow') end
  return _G.unpack(list, from or 1, to or #list)
end `

var replicaReads = []string{"get", "mget", "exists", "scan", "sscan", "zscan", "hscan", "smembers", "scard", "xrange"}

func (s *session) route(command message) []byte {
	digest := func(script string) string { return fmt.Sprintf("%x", sha1.Sum([]byte(script))) }
	switch name := strings.ToLower(command.words[0]); {
	case name == "hello":
		ask(s.replica, command.raw)
	case name == "zunion":
		return failure("WRONGTYPE Operation against a key holding the wrong kind of value")
	case name == "info":
		text := strings.Join(ask(s.primary, command.raw).words, "")
		return bulk(strings.NewReplacer("used_memory:", "used_memory:1\r\ntotal_data_size:").Replace(text))
	case name == "eval":
		script := command.words[1]
		command.words[1] = unpackGuard + script
		s.scripts.Store(digest(script), digest(command.words[1]))
		command.raw = array(command.words)
	case name == "evalsha":
		if guarded, ok := s.scripts.Load(command.words[1]); ok {
			command.raw = bytes.Replace(command.raw, []byte(command.words[1]), []byte(guarded.(string)), 1)
		}
		s.writer.Store(s)
	case slices.Contains(replicaReads, name) && s.writer.Load() != s:
		reply := ask(s.replica, command.raw).raw
		if !bytes.HasPrefix(reply, []byte("-LOADING")) {
			s.Stale.Add(1)
			return reply
		}
	}
	return ask(s.primary, command.raw).raw
}
