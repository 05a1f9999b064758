package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// DefaultPrefix begins every key. at.fund keeps keys of its own under it too.
const DefaultPrefix = "endorse:"

// redisKeys is the whole key schema. No other key is read or written.
type redisKeys struct {
	cursor, complete, public               string // the last begins each record.PublicKey
	format, head, log, dirty, rows, claims string // private
}

func newRedisKeys(prefix string) redisKeys {
	private := prefix + "db:"
	return redisKeys{
		cursor: prefix + "cursor", complete: prefix + "complete", public: prefix,
		format: private + "format", head: private + "head", log: private + "log", dirty: private + "dirt",
		rows: private + "row:", claims: private + "claim:",
	}
}

func prefixed(prefix string, names []string) []string {
	keys := make([]string, len(names), len(names)+4)
	for i, name := range names {
		keys[i] = prefix + name
	}
	return keys
}

// A redisBackend is written for a hosted Redis, which bills each command, and each call inside
// a script. Upstash also differs from a plain Redis in four ways:
//
//   - It gives a plain read to any replica, and a script to the primary. See source.
//   - It refuses a request or a reply of over 10 MB. See pager, and the limits of a commit.
//   - Its Lua may unpack only 5,120 values at once. See stepValues.
//   - It closes idle connections. See newClient.
type redisBackend struct {
	client redis.UniversalClient
	url    url.URL
	keys   redisKeys
	meter  *meter
	// watcher is the client of the last blocking read, kept for the next.
	watcher atomic.Pointer[redis.UniversalClient]
	// refusals counts the recent commits that the server found too large.
	refusals atomic.Int64
	// dirty is whether the last commit left the dirty flag set, and torn whether one has failed halfway since.
	dirty, torn atomic.Bool
	census      census
}

// OpenRedis prepares a store under a key prefix, without dialling yet. The URL
// is go-redis's; `master_name=…` in it selects Sentinel and `cluster=true` Cluster.
// No error holds the URL's password.
func OpenRedis(rawURL, prefix string) (*Store, error) {
	u, err := url.Parse(rawURL)
	if err != nil || (u.Host == "" && u.Scheme != "unix") || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
		return nil, errors.New("not a URL such as rediss://default:PASSWORD@host:6379 (percent-encode any @ / ? # or % in the password)")
	}
	if u.Scheme == "http" || u.Scheme == "https" {
		return nil, errors.New("this looks like a REST endpoint; use the database's rediss:// URL")
	}
	adoptForeignOptions(u)
	if u.Query().Get("cluster") == "true" && !hashTag.MatchString(prefix) {
		return nil, errors.New("a cluster needs every key in one slot: give the key prefix a tag, as in {endorse}: ")
	}
	s := &Store{LogBytes: defaultLogBytes}
	client, err := newClient(*u, &s.meter, nil)
	if err != nil {
		return nil, err
	}
	s.redis = &redisBackend{client: client, url: *u, keys: newRedisKeys(prefix), meter: &s.meter}
	s.backend = s.redis
	return s, nil
}

var hashTag = regexp.MustCompile(`^[^{]*\{[^}]+\}`)

// foreignOption matches what tunes another client's connection. Node's clients spell their
// options in camel case, which go-redis never does, so a slip in one of its own is still refused.
var foreignOption = regexp.MustCompile(`^(family|name|ssl_cert_reqs|[a-z]+[A-Z]\w*)$`)

// adoptForeignOptions makes a URL that is shared with another app lead to the same database.
func adoptForeignOptions(u *url.URL) {
	query := u.Query()
	maps.DeleteFunc(query, func(name string, _ []string) bool { return foreignOption.MatchString(name) })
	for _, name := range []string{"tls", "ssl"} {
		if wanted, err := strconv.ParseBool(query.Get(name)); query.Has(name) && (wanted || err != nil) && u.Scheme == "redis" {
			u.Scheme = "rediss"
		}
		query.Del(name)
	}
	if query.Has("password") && !query.Has("master_name") { // with Sentinel, it is the data nodes'
		u.User = url.UserPassword(cmp.Or(query.Get("username"), u.User.Username()), query.Get("password"))
		query.Del("username")
		query.Del("password")
	}
	u.RawQuery = query.Encode()
}

// UsesTLS reports whether the store is a Redis that is dialled with TLS.
func (s *Store) UsesTLS() bool { return s.redis != nil && s.redis.url.Scheme == "rediss" }

// idleTime is how long an unused connection is kept. Hosted servers close those, Upstash after a time that it
// does not state. go-redis cannot see that through TLS, and would spend its retry on a second closed one.
const idleTime = 10 * time.Second

// newClient serves a single server, a Sentinel or a cluster. Options in the URL override its defaults.
// Only that of a watch has onConnect.
func newClient(u url.URL, m *meter, onConnect func(context.Context, *redis.Conn) error) (redis.UniversalClient, error) {
	query, watches := u.Query(), onConnect != nil
	cluster := query.Get("cluster") == "true"
	query.Del("cluster")
	defaults := map[string]string{
		"max_retries":                     "1", // to replace a stale connection; the callers do the waiting
		"read_timeout":                    "15s",
		"pool_size":                       "16",
		"conn_max_idle_time":              cmp.Or(query.Get("idle_timeout"), idleTime.String()),
		"conn_max_lifetime_reap_interval": "5s",
	}
	query.Del("idle_timeout") // the older name, which go-redis refuses beside the newer
	for name, value := range defaults {
		if !query.Has(name) {
			query.Set(name, value)
		}
	}
	if watches {
		query.Set("max_retries", "-1")
		query.Set("conn_max_idle_time", "-1") // go-redis would count a blocking read as idle
	}
	u.RawQuery = query.Encode()
	// Identity and notification handshakes are billed, or refused, by hosted servers.
	quiet := &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	var client *redis.Client
	switch {
	case cluster:
		options, err := redis.ParseClusterURL(u.String())
		if err != nil {
			return nil, err
		}
		options.DisableIdentity, options.ContextTimeoutEnabled, options.MaintNotificationsConfig = true, true, quiet
		options.OnConnect = onConnect
		if watches {
			options.MaxRedirects = -1
		}
		nodes := redis.NewClusterClient(options)
		nodes.OnNewNode(func(node *redis.Client) { node.AddHook(m) })
		return nodes, nil
	case query.Has("master_name"):
		options, err := redis.ParseFailoverURL(u.String())
		if err != nil {
			return nil, err
		}
		options.DisableIdentity, options.ContextTimeoutEnabled = true, true
		options.OnConnect = onConnect
		client = redis.NewFailoverClient(options)
	default:
		options, err := redis.ParseURL(u.String())
		if err != nil {
			return nil, err
		}
		options.DisableIdentity, options.ContextTimeoutEnabled, options.MaintNotificationsConfig = true, true, quiet
		options.DialerRetries, options.DialerRetryTimeout = 1, time.Millisecond
		options.OnConnect = onConnect
		client = redis.NewClient(options)
	}
	client.AddHook(m)
	return client, nil
}

func init() { redis.SetLogger(debugLogger{}) }

// debugLogger quiets go-redis, whose errors also reach the caller.
type debugLogger struct{}

func (debugLogger) Printf(ctx context.Context, format string, args ...any) {
	slog.DebugContext(ctx, fmt.Sprintf(format, args...))
}

func (r *redisBackend) claim(ctx context.Context, name string, ttl time.Duration) (bool, error) {
	first, err := r.client.SetNX(ctx, r.keys.claims+name, "", ttl).Result()
	return first, explain(err)
}

func (r *redisBackend) close() error {
	r.keepWatcher(nil)
	return r.client.Close()
}

// maxReply is Upstash's limit. Held to it, no Redis can fill the memory with one reply.
const maxReply = 10 << 20

// A meter counts what a metered plan would bill: commands, and bytes both ways.
type meter struct{ commands, sent, received atomic.Int64 }

func (m *meter) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		err := next(ctx, cmd)
		if name := cmd.Name(); name != "hello" && name != "info" && name != "ping" && (err == nil || refused(err)) {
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

// Billed reports whether commands and traffic may cost money, as those of the file store do not.
func (s *Store) Billed() bool { return s.redis != nil }

// Commands counts the Redis commands sent so far, those inside scripts included.
func (s *Store) Commands() int64 { return s.meter.commands.Load() }

// Traffic counts the bytes sent to Redis and received from it so far, without those of TLS.
func (s *Store) Traffic() (sent, received int64) { return s.meter.sent.Load(), s.meter.received.Load() }
