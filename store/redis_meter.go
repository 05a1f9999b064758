package store

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"syscall"

	"github.com/redis/go-redis/v9"
)

// maxReply is Upstash's limit. Held to it, no Redis can fill the memory with one reply.
const maxReply = 10 << 20

// A meter counts what a metered plan would bill: commands, and bytes both ways.
type meter struct{ commands, sent, received atomic.Int64 }

func (m *meter) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		err := next(ctx, cmd)
		var answered redis.Error
		if name := cmd.Name(); name != "hello" && name != "info" && name != "ping" && (err == nil || errors.As(err, &answered)) {
			m.commands.Add(1)
		}
		return err
	}
}

func (m *meter) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (m *meter) DialHook(next redis.DialHook) redis.DialHook {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := next(ctx, network, address)
		if err != nil {
			return nil, err
		}
		metered := &meteredConn{Conn: conn, meter: m}
		if socket, ok := conn.(syscall.Conn); ok {
			return meteredSocket{metered, socket}, nil
		}
		return metered, nil
	}
}

// A meteredConn has one command under way at a time.
type meteredConn struct {
	net.Conn
	meter *meter
	reply int // bytes read since the last write
}

// A meteredSocket still lets go-redis see that an idle connection has closed.
// The limit on idle time cannot stand in for that: a restart closes fresh connections too.
type meteredSocket struct {
	*meteredConn
	socket
}

type socket = syscall.Conn

func (c *meteredConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.reply = 0
	c.meter.sent.Add(int64(n))
	return n, err
}

func (c *meteredConn) Read(p []byte) (int, error) {
	if c.reply > maxReply {
		return 0, fmt.Errorf("%w: a reply of over %d MiB", ErrTooLarge, maxReply>>20)
	}
	n, err := c.Conn.Read(p)
	c.reply += n
	c.meter.received.Add(int64(n))
	return n, err
}

// Billed reports whether commands and traffic may cost money, as those of the embedded store do not.
func (s *Store) Billed() bool { return s.redis != nil }

// Commands counts the Redis commands sent so far, those inside scripts included.
func (s *Store) Commands() int64 {
	if s.redis == nil {
		return 0
	}
	return s.redis.meter.commands.Load()
}

// Traffic counts the bytes sent to Redis and received from it so far, without those of TLS.
func (s *Store) Traffic() (sent, received int64) {
	if s.redis == nil {
		return 0, 0
	}
	return s.redis.meter.sent.Load(), s.redis.meter.received.Load()
}
