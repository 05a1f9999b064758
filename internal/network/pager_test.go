package network

import (
	"context"
	"errors"
	"iter"
	"strings"
	"testing"
	"time"

	"endorsed/internal/testing/testkit"
)

func TestLargePagesTakeTurnsAndSmallOnesDoNot(t *testing.T) {
	c, n, pds := setup(t)
	large, small := n.NewAccount(pds, "large.test"), n.NewAccount(pds, "small.test")
	large.Put(notes, "k", `{"text":"`+strings.Repeat("x", usualBody)+`"}`)
	small.Put(notes, "k", `{}`)
	// open leaves a listing in the middle of its first page.
	open := func(ctx context.Context, repo Repo) (stop func(), err error) {
		next, stop := iter.Pull2(repo.Records(ctx, notes))
		t.Cleanup(stop)
		_, err, _ = next()
		return stop, err
	}
	largeRepo := c.Repo(resolved(t, c, large))
	var stop func()
	for range largePagesBytes / pageBody {
		var err error
		stop, err = open(t.Context(), largeRepo)
		testkit.Must(t, err)
	}
	impatient, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := open(impatient, largeRepo); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("one more large page gave %v", err)
	}
	_, err := open(t.Context(), c.Repo(resolved(t, c, small)))
	testkit.Must(t, err)
	stop()
	_, err = open(t.Context(), largeRepo)
	testkit.Must(t, err)
}
