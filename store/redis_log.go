package store

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

func (r *redisBackend) log(ctx context.Context, from Position, limit int) ([]Entry, error) {
	messages, err := r.client.XRangeN(ctx, r.keys.log, from.String(), "+", int64(limit)).Result()
	if err != nil {
		return nil, explain(err)
	}
	return toEntries(messages)
}

func (r *redisBackend) await(ctx context.Context, after Position, wait time.Duration) ([]Entry, error) {
	args := &redis.XReadArgs{Streams: []string{r.keys.log, after.String()}, Count: awaitLimit, Block: -1}
	var streams []redis.XStream
	var err error
	if wait > 0 {
		args.Block = wait
		streams, err = r.watchers.read(ctx, args)
	} else {
		streams, err = r.client.XRead(ctx, args).Result()
	}
	if errors.Is(err, redis.Nil) {
		return nil, nil
	}
	if err != nil || len(streams) == 0 {
		return nil, explain(err)
	}
	return toEntries(streams[0].Messages)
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

func toEntries(messages []redis.XMessage) ([]Entry, error) {
	entries := make([]Entry, len(messages))
	for i, message := range messages {
		position, err := ParsePosition(message.ID)
		if err != nil {
			return nil, err
		}
		payload, _ := message.Values["commit"].(string)
		entries[i] = Entry{position, payload}
	}
	return entries, nil
}
