package node_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"endorsed/internal/record"
	"endorsed/internal/testing/testkit"
	"endorsed/store"
)

func cursorAt(value int64) record.Progress {
	return record.Progress{Meta: record.Meta{Name: record.Cursor, Value: value}}
}

func TestWorkBeginsAnewFromTheStoredCursorAfterTheStoreGoesBack(t *testing.T) {
	redis := testkit.StartRedis(t)
	n := open(t, redis.URL)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute) // only ends a hung test
	defer cancel()
	var beginnings []int64
	testkit.Must(t, n.Run(ctx, func(ctx context.Context) error {
		beginnings = append(beginnings, n.Vitals().Cursor)
		if len(beginnings) > 1 {
			return nil
		}
		testkit.Must(t, n.Commit(ctx, cursorAt(10)))
		testkit.Must(t, redis.Save(ctx).Err())
		testkit.Must(t, n.Commit(ctx, cursorAt(20)))
		crash(redis)
		<-ctx.Done()
		return nil
	}))
	testkit.Equal(t, "where work began", beginnings, []int64{0, 10})
	testkit.Equal(t, "reloads", n.Status().Reloads, 1)
}

func TestAStoppedNodeStoresWhatIsQueuedAndReturnsTheErrorOfItsWork(t *testing.T) {
	redis := testkit.StartRedis(t)
	n := open(t, redis.URL)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	failure := errors.New("the source failed")
	err := n.Run(ctx, func(ctx context.Context) error {
		lazy := cursorAt(10)
		lazy.Lazy = true // so that nothing but the drain stores it
		testkit.Must(t, n.Submit(ctx, lazy))
		stop()
		return failure
	})
	if !errors.Is(err, failure) {
		t.Errorf("Run returned %v", err)
	}
	testkit.Equal(t, "stored cursor", redis.Get(t.Context(), "endorse:cursor").Val(), "10")
}

func TestAStoreOfANewerReleaseEndsTheRunBeforeAnyWork(t *testing.T) {
	redis := testkit.StartRedis(t)
	testkit.Must(t, redis.Set(t.Context(), "endorse:db:format", store.Format+1, 0).Err())
	err := open(t, redis.URL).Run(t.Context(), func(context.Context) error { return errors.New("work began") })
	if !errors.Is(err, store.ErrUnusable) {
		t.Errorf("Run returned %v", err)
	}
}
