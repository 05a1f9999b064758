package store

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"endorsed/internal/record"
)

// DefaultPrefix begins every key. at.fund keeps keys of its own under it too.
const DefaultPrefix = "endorse:"

// redisKeys is the whole key schema. No other key is read or written.
type redisKeys struct {
	cursor, complete, public              string // the last begins each record.PublicKey
	format, head, log, dirt, rows, claims string // private
}

func newRedisKeys(prefix string) redisKeys {
	private := prefix + "db:"
	return redisKeys{
		cursor: prefix + "cursor", complete: prefix + "complete", public: prefix,
		format: private + "format", head: private + "head", log: private + "log", dirt: private + "dirt",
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

type redisBackend struct {
	client   redis.UniversalClient
	watchers watchers
	keys     redisKeys
	plain    string // the address, if it is dialled without TLS
	tls      bool
	meter    meter
	// refusals counts the recent commits that the server found too large.
	refusals atomic.Int64
	// dirty is whether the last commit left any dirt, and torn whether one has failed halfway since.
	dirty, torn atomic.Bool
	census      census
}

func (r *redisBackend) stamp(ctx context.Context) (stamp, error) {
	values, err := r.mget(ctx, []string{r.keys.format, r.keys.head, r.keys.cursor})
	if err != nil {
		return stamp{}, r.explainFirstContact(ctx, err)
	}
	return stamp{values[0], values[1], values[2]}, nil
}

func (r *redisBackend) mget(ctx context.Context, keys []string) ([]string, error) {
	values, err := r.read(ctx, primary, "mget", keys)
	return texts(values), err
}

const (
	// A read takes up to rowsPage rows, or namesPage keys or members.
	rowsPage, namesPage = 1000, 10_000
	// firstRows is for rows of unknown size. Redis builds a reply whole, even one that is then refused.
	firstRows = 100
)

// get reads the head with the rows, since a user that may run no script cannot choose who answers.
func (r *redisBackend) get(ctx context.Context, since record.Position, keys []string, visit visitor) error {
	rows := pager{count: firstRows, most: rowsPage}
	return rows.each(keys, visit, func(keys []string) ([]string, error) {
		values, err := r.mget(ctx, append(prefixed(r.keys.rows, keys), r.keys.head))
		if err != nil {
			return nil, err
		}
		if head, _ := record.ParsePosition(values[len(keys)]); head.Offset < since.Offset {
			return nil, fmt.Errorf("%w: it is at %s, not yet at %s", errBehind, head, since)
		}
		return values[:len(keys)], nil
	})
}

const headersScript = `local values = redis.call('MGET', unpack(KEYS))
for i = 1, #values do values[i] = values[i] and string.match(values[i], '^[^\n]*') end
return values`

// headers is mget for the first line of each value.
func (r *redisBackend) headers(ctx context.Context, keys []string) ([]string, error) {
	values, err := r.client.Eval(ctx, headersScript, keys).Slice()
	if refusesScripts(err) {
		return r.mget(ctx, keys)
	}
	r.meter.commands.Add(1) // the call inside
	return texts(values), explain(err)
}

var errBehind = errors.New("the server that answered is behind")

// scan fetches the next page while visit works on this one.
func (r *redisBackend) scan(ctx context.Context, wanted func(string) bool, headers bool, visit visitor) error {
	type page struct{ keys, values []string }
	pages := make(chan page)
	group, ctx := errgroup.WithContext(ctx)
	hand := func(keys, values []string) error {
		select {
		case pages <- page{keys, values}:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	group.Go(func() error {
		defer close(pages)
		rows, fetch := pager{count: firstRows, most: rowsPage}, r.mget
		if headers {
			rows.most, fetch = firstRows, r.headers
		}
		return r.scanRowKeys(ctx, wanted, func(keys []string) error {
			return rows.each(keys, hand, func(keys []string) ([]string, error) { return fetch(ctx, prefixed(r.keys.rows, keys)) })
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
func (r *redisBackend) scanRowKeys(ctx context.Context, wanted func(string) bool, visit func([]string) error) error {
	var page []string
	err := r.scanKeys(ctx, r.keys.rows, "*", func(found []string) error {
		for _, key := range found {
			if wanted(key) {
				page = append(page, key)
			}
			if len(page) < rowsPage {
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

// scanKeys visits the keys under a prefix that go on to match a pattern, without the prefix.
//
// A cursor means something only to the process that gave it. After a restart or a failover
// the client reconnects unasked, and the old cursor skips keys in silence. So the scan is
// repeated until one process has served all of it.
func (r *redisBackend) scanKeys(ctx context.Context, prefix, pattern string, visit func([]string) error) error {
	first, err := r.runID(ctx)
	if err != nil {
		return err
	}
	err = r.iterate(ctx, "scan", nil, globEscaper.Replace(prefix)+pattern, func(keys []string) error {
		for i, key := range keys {
			keys[i] = key[len(prefix):]
		}
		return visit(keys)
	})
	if err != nil {
		return err
	}
	last, err := r.runID(ctx)
	if err != nil || last == first {
		return err
	}
	return r.scanKeys(ctx, prefix, pattern, visit)
}

func (r *redisBackend) claim(ctx context.Context, name string, ttl time.Duration) (bool, error) {
	first, err := r.client.SetNX(ctx, r.keys.claims+name, "", ttl).Result()
	return first, explain(err)
}

func (r *redisBackend) close() error {
	r.watchers.keep(nil)
	return r.client.Close()
}
