package fair

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"endorsed/internal/testing/testkit"
)

// exempt is the client that has the bypass secret. The others are numbered from 1.
const exempt = 0

// A rig is a gate on a clock that moves only when everything waits.
type rig struct {
	*Gate
	t *testing.T
}

// withGate runs a test, ends its requests, and expects everything to have been given back.
func withGate(t *testing.T, test func(*testing.T, rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := rig{NewGate(), t}
		t.Cleanup(func() {
			synctest.Wait()
			for resource, size := range sizes {
				if !r.all[resource].TryAcquire(size) {
					t.Errorf("some of resource %d was never given back", resource)
				}
			}
			testkit.Equal(t, "clients that are remembered", len(r.clients), 0)
		})
		test(t, r)
	})
}

func (r rig) enter(client int) (_ context.Context, leave func()) {
	return r.Enter(r.t.Context(), netip.PrefixFrom(netip.AddrFrom4([4]byte{192, 0, 2, byte(client)}), 32), client == exempt)
}

// request begins one that lasts as long as the test.
func (r rig) request(client int) context.Context {
	ctx, leave := r.enter(client)
	r.t.Cleanup(leave)
	return ctx
}

// exhaust has a request hold a resource until it is refused, and returns how much that was.
func exhaust(ctx context.Context, resource Resource) (taken int64) {
	for step := max(1, sizes[resource]>>10); taken <= sizes[resource]; taken += step {
		give, err := Take(ctx, resource, int(step), false)
		if err != nil {
			break
		}
		hold(ctx, give)
	}
	return taken
}

// free returns how much a client could take now.
func (r rig) free(client int, resource Resource) int64 {
	ctx, leave := r.enter(client)
	defer leave()
	return exhaust(ctx, resource)
}

func isBusy(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, ErrBusy) {
		t.Fatalf("got %v, want ErrBusy", err)
	}
}

func TestAnAddressGetsAQuarterAndTheExemptGetAll(t *testing.T) {
	for resource := range resources {
		withGate(t, func(t *testing.T, r rig) {
			what, size := fmt.Sprint("of resource ", resource, ", "), sizes[resource]
			testkit.Equal(t, what+"the exempt", r.free(exempt, resource), size)
			testkit.Equal(t, what+"one address", exhaust(r.request(1), resource), size/4)
			testkit.Equal(t, what+"its next request", r.free(1, resource), 0)
			testkit.Equal(t, what+"the exempt beside it", r.free(exempt, resource), size/4*3)
			for client := 2; client <= 4; client++ {
				testkit.Equal(t, what+"another", exhaust(r.request(client), resource), size/4)
			}
			testkit.Equal(t, what+"a fifth", r.free(5, resource), 0)
			testkit.Equal(t, what+"the exempt at last", r.free(exempt, resource), 0)
		})
	}
}

func TestMoreThanAQuarterIsTakenAsAQuarter(t *testing.T) {
	withGate(t, func(t *testing.T, r rig) {
		give, err := Take(r.request(1), Uploads, 1<<30, false)
		testkit.Must(t, err)
		testkit.Equal(t, "left", r.free(exempt, Uploads), sizes[Uploads]/4*3)
		give()
		give()
		testkit.Equal(t, "after giving twice", r.free(1, Uploads), sizes[Uploads]/4)
	})
}

func TestAContextThatHasNotEnteredHasNoLimits(t *testing.T) {
	for range 2 * lookupBurst {
		testkit.Must(t, Hold(t.Context(), Lookups, false))
		testkit.Must(t, LookUp(t.Context()))
	}
}

func TestAWaitThatFailsKeepsNothing(t *testing.T) {
	withGate(t, func(t *testing.T, r rig) {
		crowd, leave := r.enter(exempt)
		exhaust(crowd, Lookups)
		ctx, began := r.request(1), time.Now() // the request keeps its client's quarter alive
		isBusy(t, Hold(ctx, Lookups, false))
		testkit.Equal(t, "the wait of one that does not queue", time.Since(began), 0)
		isBusy(t, Hold(ctx, Lookups, true))
		testkit.Equal(t, "the wait of one that does", time.Since(began), patience)
		brief, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		isBusy(t, Hold(brief, Lookups, true))
		testkit.Equal(t, "the wait of one that is cancelled", time.Since(began), patience+time.Second)

		leave()
		testkit.Equal(t, "its quarter", r.free(1, Lookups), sizes[Lookups]/4)
	})
}

func TestAnAddressThatQueuesIsNotAheadOfOthers(t *testing.T) {
	withGate(t, func(t *testing.T, r rig) {
		first, leave := r.enter(1)
		exhaust(first, Lookups)
		admitted := make(chan error, 100)
		for range cap(admitted) {
			go func() {
				ctx, leave := r.enter(1)
				defer leave()
				admitted <- Hold(ctx, Lookups, true)
			}()
		}
		synctest.Wait()
		testkit.Equal(t, "admitted past the quarter", len(admitted), 0)
		testkit.Equal(t, "another's quarter", r.free(2, Lookups), sizes[Lookups]/4)
		leave()
		for range cap(admitted) {
			testkit.Must(t, <-admitted)
		}
	})
}

func TestOnlyALargeBodyTakesRoom(t *testing.T) {
	withGate(t, func(t *testing.T, r rig) {
		const limit = 1 << 20
		quarter, large := sizes[Uploads]/4, strings.Repeat("x", limit/2)
		// read returns the room that a request holds once it has read a body. A length of -1 is unknown.
		read := func(body io.Reader, length int) (text string, taken int64, err error) {
			ctx, leave := r.enter(1)
			defer leave()
			request := httptest.NewRequestWithContext(ctx, http.MethodPost, "/", body)
			request.ContentLength = int64(length)
			data, err := ReadBody(httptest.NewRecorder(), request, limit)
			return string(data), quarter - r.free(1, Uploads), err
		}
		for _, c := range []struct {
			body   string
			length int
			taken  int64
		}{{"{}", 2, 0}, {"{}", -1, 0}, {large, len(large), limit / 2}, {large, -1, limit}} {
			text, taken, err := read(strings.NewReader(c.body), c.length)
			testkit.Must(t, err)
			testkit.Equal(t, "the body is whole", text == c.body, true)
			testkit.Equal(t, fmt.Sprint("room for a length of ", c.length), taken, c.taken)
		}

		_, taken, err := read(io.MultiReader(strings.NewReader(large), iotest.ErrReader(io.ErrUnexpectedEOF)), limit)
		testkit.Equal(t, "a body that breaks off", fmt.Sprint(taken, err), "0 unexpected EOF")
		_, taken, err = read(strings.NewReader(large+large+"x"), -1)
		testkit.Equal(t, "a body past the limit", fmt.Sprint(taken, err), "0 http: request body too large")

		exhaust(r.request(1), Uploads)
		_, _, err = read(strings.NewReader("{}"), 2)
		testkit.Must(t, err)
		refused := strings.NewReader(large)
		_, _, err = read(refused, len(large))
		isBusy(t, err)
		testkit.Equal(t, "left unread of a refused body", refused.Len(), 0)
	})
}

// lookUps counts the names that a client may have looked up within some time.
func (r rig) lookUps(client int, within time.Duration) (names int) {
	ctx, leave := r.enter(client)
	defer leave()
	ctx, cancel := context.WithTimeout(ctx, within+time.Millisecond)
	defer cancel()
	for names < 100_000 && LookUp(ctx) == nil {
		names++
	}
	return names
}

func TestLookUpsShareARate(t *testing.T) {
	withGate(t, func(t *testing.T, r rig) {
		testkit.Equal(t, "at once", r.lookUps(1, 0), lookupBurst/4)
		testkit.Equal(t, "in its next request", r.lookUps(1, 0), 0)
		for client := 2; client <= 4; client++ {
			testkit.Equal(t, "another address", r.lookUps(client, 0), lookupBurst/4)
		}
		testkit.Equal(t, "a fifth", r.lookUps(5, 0), 0)
		testkit.Equal(t, "the exempt, in two seconds", r.lookUps(exempt, 2*time.Second), 2*lookupRate)

		time.Sleep(time.Hour)
		testkit.Equal(t, "one address, in two seconds", r.lookUps(1, 2*time.Second), lookupBurst/4+2*lookupRate/4)
		time.Sleep(time.Hour)
		testkit.Equal(t, "the exempt, at once", r.lookUps(exempt, 0), lookupBurst)
	})
}
