package budget

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestHoldersThatAllWantMoreTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var b Budget
		var holders sync.WaitGroup
		for range 16 {
			s := b.Share()
			s.Receive(t.Context(), commonBytes/16)
			holders.Go(func() {
				defer s.Release()
				time.Sleep(time.Millisecond) // until all hold their part
				if !s.Work(t.Context(), 2*commonBytes) {
					t.Error("a holder was refused")
				}
				time.Sleep(time.Millisecond)
			})
		}
		holders.Wait()
		if left := b.common.used + b.reserve.used + b.overdraft.used; left != 0 {
			t.Errorf("%d bytes were not given back", left)
		}
	})
}

func TestWhatAFullBudgetStillTakes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var b Budget
		ctx := t.Context()
		b.Share().Receive(ctx, commonBytes)
		b.Share().Receive(ctx, commonBytes)
		s := b.Share()
		for _, step := range []struct {
			name      string
			got, want bool
		}{
			{"a small body", s.Receive(ctx, freeBytes), true},
			{"a larger body", s.Receive(ctx, freeBytes+1), false},
			{"ordinary work", s.Work(ctx, ordinaryWork), true},
			{"more work", s.Work(ctx, ordinaryWork+1), false},
			{"a large answer", s.Send(ctx, ordinaryAnswer+1), false},
			{"an ordinary answer", s.Send(ctx, ordinaryAnswer), true},
		} {
			if step.got != step.want {
				t.Errorf("%s: got %v", step.name, step.got)
			}
		}
	})
}
