package store

import (
	"context"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"
)

// DefaultPrefix begins every key. at.fund keeps keys of its own under it too.
const DefaultPrefix = "endorse:"

// redisKeys is the whole key schema. No other key is read or written.
type redisKeys struct {
	cursor, sets                    string // public
	format, head, log, rows, claims string // private
}

func newRedisKeys(prefix string) redisKeys {
	private := prefix + "db:"
	return redisKeys{
		cursor: prefix + "cursor", sets: prefix + "dids:",
		format: private + "format", head: private + "head", log: private + "log",
		rows: private + "row:", claims: private + "claim:",
	}
}

func prefixed(prefix string, names []string) []string {
	keys := make([]string, len(names), len(names)+3)
	for i, name := range names {
		keys[i] = prefix + name
	}
	return keys
}

type redisBackend struct {
	client   redis.UniversalClient
	watchers watchers
	keys     redisKeys
	plain    string // the address, if it is dialled without TLS
	commands atomic.Int64
}

func (r *redisBackend) stamp(ctx context.Context) (stamp, error) {
	values, err := r.mget(ctx, []string{r.keys.format, r.keys.head, r.keys.cursor})
	if err != nil {
		return stamp{}, r.explainFirstContact(ctx, err)
	}
	return stamp{values[0], values[1], values[2]}, nil
}

func (r *redisBackend) get(ctx context.Context, keys []string) ([]string, error) {
	return r.mget(ctx, prefixed(r.keys.rows, keys))
}

func (r *redisBackend) mget(ctx context.Context, keys []string) ([]string, error) {
	replies, err := r.client.MGet(ctx, keys...).Result()
	values := make([]string, len(replies))
	for i, reply := range replies {
		values[i], _ = reply.(string)
	}
	return values, explain(err)
}

const (
	// scanPage trades the commands of a boot against the size of a reply with rows in it.
	scanPage = 1000
	// keysPage is the same for a reply with keys alone.
	keysPage = 10_000
)

// scan fetches the next page while visit works on this one.
func (r *redisBackend) scan(ctx context.Context, prefix string, wanted func(string) bool, visit func(keys, values []string) error) error {
	type page struct{ keys, values []string }
	pages := make(chan page)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(pages)
		return r.scanRowKeys(ctx, prefix, wanted, func(keys []string) error {
			values, err := r.get(ctx, keys)
			if err != nil {
				return err
			}
			select {
			case pages <- page{keys, values}:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	})
	group.Go(func() error {
		for p := range pages {
			if err := visit(p.keys, p.values); err != nil {
				return err
			}
		}
		return nil
	})
	return group.Wait()
}

// scanRowKeys gathers the wanted keys into full pages, so the rest cost no fetch.
func (r *redisBackend) scanRowKeys(ctx context.Context, prefix string, wanted func(string) bool, visit func([]string) error) error {
	var page []string
	err := r.scanKeys(ctx, r.keys.rows+prefix, func(found []string) error {
		for _, rest := range found {
			if key := prefix + rest; wanted(key) {
				page = append(page, key)
			}
			if len(page) < scanPage {
				continue
			}
			if err := visit(page); err != nil {
				return err
			}
			page = nil
		}
		return nil
	})
	if err != nil || page == nil {
		return err
	}
	return visit(page)
}

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`)

// scanKeys visits the keys under a prefix, without it.
func (r *redisBackend) scanKeys(ctx context.Context, prefix string, visit func([]string) error) error {
	node, err := r.node(ctx)
	if err != nil {
		return err
	}
	for cursor := uint64(0); ; {
		keys, next, err := node.Scan(ctx, cursor, globEscaper.Replace(prefix)+"*", keysPage).Result()
		if err != nil {
			return explain(err)
		}
		for i, key := range keys {
			keys[i] = key[len(prefix):]
		}
		if len(keys) > 0 {
			if err := visit(keys); err != nil {
				return err
			}
		}
		cursor = next
		if cursor == 0 {
			return nil
		}
	}
}

// node is the server that holds our keys, for commands that name none.
func (r *redisBackend) node(ctx context.Context) (redis.Cmdable, error) {
	if cluster, ok := r.client.(*redis.ClusterClient); ok {
		return cluster.MasterForKey(ctx, r.keys.head)
	}
	return r.client, nil
}

func (r *redisBackend) claim(ctx context.Context, name string, ttl time.Duration) (bool, error) {
	first, err := r.client.SetNX(ctx, r.keys.claims+name, "", ttl).Result()
	return first, explain(err)
}

func (r *redisBackend) close() error {
	r.watchers.keep(nil)
	return r.client.Close()
}
