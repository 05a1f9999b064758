package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

func init() { redis.SetLogger(debugLogger{}) }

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
	r := &redisBackend{keys: newRedisKeys(prefix), tls: u.Scheme == "rediss"}
	r.client, err = newClient(*u, &r.meter, true)
	if err != nil {
		return nil, err
	}
	r.watchers.open = func() (redis.UniversalClient, error) { return newClient(*u, &r.meter, false) }
	if single, ok := r.client.(*redis.Client); ok && u.Scheme == "redis" && !u.Query().Has("master_name") {
		r.plain = single.Options().Addr
	}
	return &Store{backend: r, redis: r, LogBytes: defaultLogBytes}, nil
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
func (s *Store) UsesTLS() bool { return s.redis != nil && s.redis.tls }

func newClient(u url.URL, m *meter, retries bool) (redis.UniversalClient, error) {
	query := u.Query()
	cluster := query.Get("cluster") == "true"
	query.Del("cluster")
	defaults := map[string]string{
		"max_retries":  "1", // to replace a stale connection; the callers do the waiting
		"read_timeout": "15s",
		"pool_size":    "16",
		// Hosted servers close idle connections, Upstash after a time that it does not state.
		// go-redis cannot see that through TLS, and would spend its retry on a second closed one.
		"conn_max_idle_time":              cmp.Or(query.Get("idle_timeout"), "10s"),
		"conn_max_lifetime_reap_interval": "5s",
	}
	query.Del("idle_timeout") // the older name, which go-redis refuses beside the newer
	for name, value := range defaults {
		if !query.Has(name) {
			query.Set(name, value)
		}
	}
	if !retries {
		query.Set("max_retries", "-1")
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
		if !retries {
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
		client = redis.NewFailoverClient(options)
	default:
		options, err := redis.ParseURL(u.String())
		if err != nil {
			return nil, err
		}
		options.DisableIdentity, options.ContextTimeoutEnabled, options.MaintNotificationsConfig = true, true, quiet
		options.DialerRetries, options.DialerRetryTimeout = 1, time.Millisecond
		client = redis.NewClient(options)
	}
	client.AddHook(m)
	return client, nil
}

// debugLogger quiets go-redis, whose errors also reach the caller.
type debugLogger struct{}

func (debugLogger) Printf(ctx context.Context, format string, args ...any) {
	slog.DebugContext(ctx, fmt.Sprintf(format, args...))
}
