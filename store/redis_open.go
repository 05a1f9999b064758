package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"regexp"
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
	if u.Query().Get("cluster") == "true" && !hashTag.MatchString(prefix) {
		return nil, errors.New("a cluster needs every key in one slot: give the key prefix a tag, as in {endorse}: ")
	}
	r := &redisBackend{keys: newRedisKeys(prefix)}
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

func newClient(u url.URL, m *meter, retries bool) (redis.UniversalClient, error) {
	query := u.Query()
	cluster := query.Get("cluster") == "true"
	query.Del("cluster")
	// One retry replaces a stale connection; the callers do the waiting.
	for name, value := range map[string]string{"max_retries": "1", "read_timeout": "15s", "pool_size": "16"} {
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
