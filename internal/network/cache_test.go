package network

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestCache(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var loads atomic.Int64
		c := newCache(cachePolicy{bytes: 10 * entryPadding, loads: 2}, func(_ context.Context, key string) (int64, error) {
			n := loads.Add(1)
			time.Sleep(time.Second)
			return n, map[string]error{"none": ErrNotFound, "down": errors.New("down")}[key]
		}, func(int64) int { return 0 })
		get := func(key string) int64 {
			value, _ := c.get(t.Context(), key)
			return value
		}
		impatient := func(key string) error {
			ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
			defer cancel()
			_, err := c.get(ctx, key)
			return err
		}

		wantError(t, impatient("a"), "deadline")
		first := get("a")
		if first != 1 || get("a") != 1 {
			t.Error("a load was not shared, or ended with its first caller")
		}
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		for range 20 {
			if _, err := c.get(ended, "a"); err != nil {
				t.Errorf("a held answer, once the time is up: %v", err)
			}
		}
		time.Sleep(cacheLife)
		if get("a") == first {
			t.Error("an answer outlived five minutes")
		}
		if none, down := get("none"), get("down"); get("none") != none || get("down") == down {
			t.Error("want a definite no kept and a failure forgotten")
		}

		_ = impatient("b")
		stale := loads.Load()
		c.purge("b")
		time.Sleep(time.Minute)
		if get("b") == stale {
			t.Error("a load from before the purge was kept")
		}

		_, _ = impatient("c"), impatient("d")
		if err := impatient("e"); !errors.Is(err, errBusy) {
			t.Errorf("a third load: %v", err)
		}
		time.Sleep(time.Minute)
		for i := range 100 {
			get(fmt.Sprint(i))
		}
		if got := c.entries.Len(); got != 9 {
			t.Errorf("%d entries are kept, and 9 fit", got)
		}
	})
}
