package store

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"endorsed/internal/record"
)

// log can bound a page exactly, since an ID counts bytes. If the page is empty, the next
// entry is further on or the replica has yet to hear of it, and the primary is asked for that one.
func (r *redisBackend) log(ctx context.Context, from record.Position, limit int) (entries []Entry, err error) {
	if limit > 1 {
		end := strconv.FormatUint(from.Offset+pageBytes, 10)
		pages := pager{count: limit, most: limit}
		err = pages.fetch(limit, func(count int) (_ int, err error) {
			entries, err = r.logRange(ctx, anyReplica, from.String(), end, count)
			return 0, err
		})
	}
	if err != nil || len(entries) > 0 {
		return entries, err
	}
	return r.logRange(ctx, primary, from.String(), "+", 1)
}

func (r *redisBackend) logRange(ctx context.Context, from source, first, last string, count int) ([]Entry, error) {
	messages, err := r.read(ctx, from, "xrange", []string{r.keys.log}, first, last, "COUNT", strconv.Itoa(count))
	if err != nil {
		return nil, err
	}
	return toEntries(messages)
}

func (r *redisBackend) await(ctx context.Context, after record.Position, wait time.Duration) ([]Entry, error) {
	if wait <= 0 {
		return r.log(ctx, after.Next(), awaitLimit)
	}
	streams, err := r.watchers.read(ctx, &redis.XReadArgs{Streams: []string{r.keys.log, after.String()}, Count: awaitLimit, Block: wait})
	err = explain(err)
	switch {
	case errors.Is(err, ErrTooLarge):
		return r.log(ctx, after.Next(), awaitLimit)
	case errors.Is(err, redis.Nil):
		return nil, nil
	case err != nil || len(streams) == 0:
		return nil, err
	}
	entries := make([]Entry, len(streams[0].Messages))
	for i, message := range streams[0].Messages {
		entries[i].Payload, _ = message.Values["commit"].(string)
		entries[i].Position, err = record.ParsePosition(message.ID)
		if err != nil {
			return nil, err
		}
	}
	return entries, nil
}

// watchers gives each blocking read a client to itself. Only closing a client
// cancels such a read. And these never retry: the server that answers after a
// lost connection may have gone back, and the caller has to look.
type watchers struct {
	open func() (redis.UniversalClient, error)
	idle atomic.Pointer[watcher]
}

type watcher struct{ redis.UniversalClient }

func (ws *watchers) read(ctx context.Context, args *redis.XReadArgs) ([]redis.XStream, error) {
	w := ws.idle.Swap(nil)
	if w == nil {
		client, err := ws.open()
		if err != nil {
			return nil, err
		}
		w = &watcher{client}
	}
	stop := context.AfterFunc(ctx, func() { _ = w.Close() })
	streams, err := w.XRead(ctx, args).Result()
	stillOpen := stop()
	switch {
	case !stillOpen:
		return nil, ctx.Err()
	case err == nil || errors.Is(err, redis.Nil):
		ws.keep(w)
	default:
		_ = w.Close()
	}
	return streams, err
}

func (ws *watchers) keep(w *watcher) {
	old := ws.idle.Swap(w)
	if old != nil {
		_ = old.Close()
	}
}

// toEntries reads XRANGE's list: for each entry its ID, and a list with the name and value of its one field.
func toEntries(messages []any) ([]Entry, error) {
	entries := make([]Entry, len(messages))
	for i, message := range messages {
		parts, _ := message.([]any)
		if len(parts) != 2 {
			return nil, errors.New("the change log has an entry of an unknown form")
		}
		position, err := record.ParsePosition(texts(parts)[0])
		if err != nil {
			return nil, err
		}
		entries[i].Position = position
		if field := texts(parts[1]); len(field) == 2 {
			entries[i].Payload = field[1]
		}
	}
	return entries, nil
}
