package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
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
	r := &redisBackend{keys: newRedisKeys(prefix)}
	if err := r.connect(u, prefix); err != nil {
		return nil, err
	}
	return &Store{backend: r, redis: r, LogBytes: defaultLogBytes}, nil
}

var hashTag = regexp.MustCompile(`^[^{]*\{[^}]+\}`)

func (r *redisBackend) connect(u *url.URL, prefix string) error {
	query := u.Query()
	cluster := query.Get("cluster") == "true"
	query.Del("cluster")
	// One retry replaces a stale connection; the callers do the waiting.
	for name, value := range map[string]string{"max_retries": "1", "read_timeout": "15s", "pool_size": "16"} {
		if !query.Has(name) {
			query.Set(name, value)
		}
	}
	u.RawQuery = query.Encode()
	// Identity and notification handshakes are billed, or refused, by hosted servers.
	quiet := &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	switch {
	case cluster:
		options, err := redis.ParseClusterURL(u.String())
		if err != nil {
			return err
		}
		if !hashTag.MatchString(prefix) {
			return errors.New("a cluster needs every key in one slot: give the key prefix a tag, as in {endorse}: ")
		}
		options.DisableIdentity, options.ContextTimeoutEnabled, options.MaintNotificationsConfig = true, true, quiet
		client := redis.NewClusterClient(options)
		client.OnNewNode(func(node *redis.Client) { node.AddHook(meter{&r.commands}) })
		r.client = client
		return nil
	case query.Has("master_name"):
		options, err := redis.ParseFailoverURL(u.String())
		if err != nil {
			return err
		}
		options.DisableIdentity, options.ContextTimeoutEnabled = true, true
		r.client = redis.NewFailoverClient(options)
	default:
		options, err := redis.ParseURL(u.String())
		if err != nil {
			return err
		}
		options.DisableIdentity, options.ContextTimeoutEnabled, options.MaintNotificationsConfig = true, true, quiet
		options.DialerRetries, options.DialerRetryTimeout = 1, time.Millisecond
		if u.Scheme == "redis" {
			r.plain = options.Addr
		}
		r.client = redis.NewClient(options)
	}
	r.client.AddHook(meter{&r.commands})
	return nil
}

// A meter counts the commands that a per-command plan would bill.
type meter struct{ commands *atomic.Int64 }

func (m meter) DialHook(next redis.DialHook) redis.DialHook { return next }

func (m meter) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		err := next(ctx, cmd)
		var answered redis.Error
		if name := cmd.Name(); name != "hello" && name != "info" && (err == nil || errors.As(err, &answered)) {
			m.commands.Add(1)
		}
		return err
	}
}

func (m meter) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

// debugLogger quiets go-redis, whose errors also reach the caller.
type debugLogger struct{}

func (debugLogger) Printf(ctx context.Context, format string, args ...any) {
	slog.DebugContext(ctx, fmt.Sprintf(format, args...))
}
