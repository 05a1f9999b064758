// Package fair shares out what requests compete for, so that no crowd can fill the memory
// or starve the writer, and no one client can starve the others.
//
// Each resource is a semaphore of a fixed size, and a client (an address) has a second
// one of a quarter of that size. A request takes from both, or fails with ErrBusy. It waits
// for resources only in the order in which they are declared, so no two requests wait for
// each other. The server calls Gate.Enter, and everything else finds the gate in the
// request's context. A context that has not entered a gate has no limits.
package fair

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"net/netip"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"endorsed/internal/base/lru"
)

// A Resource is something that clients share.
type Resource int

// The resources.
const (
	Readers       Resource = iota // of the change feed, by either route
	Uploads                       // the bytes of large bodies and messages
	Subscriptions                 // the bytes of their text
	Lookups                       // requests that wait for the network
	answers                       // the bytes of large ones, until their clients have taken them
	cheapTurns
	costlyTurns
	resources
)

const (
	quarters = 4
	// small is the most that a body or an answer takes uncounted. The limit on connections bounds the sum.
	small = 24 << 10
	// patience is how long a request waits for a resource.
	patience = 10 * time.Second
	// The names that requests may have looked up: in a second, and at once. A quarter has room for one list's hostnames.
	lookupRate, lookupBurst = 100, 4000
	// trackedClients bounds the memory of their rates.
	trackedClients = 4096
)

var sizes = [resources]int64{
	Readers: 1000, Uploads: 8 << 20, Subscriptions: 16 << 20, Lookups: 32,
	cheapTurns: quarters * int64(runtime.GOMAXPROCS(0)), costlyTurns: quarters, answers: 32 << 20,
}

// LookupTime is the longest that a request waits for names to be resolved, which leaves it time to answer within two seconds.
const LookupTime = 1800 * time.Millisecond

// RetryAfter is that header's value in a refusal.
const RetryAfter = "3"

// ErrBusy is the cause of a refusal, in words for the client.
var ErrBusy = errors.New("the server is busy, or this address has its whole share of it; try again")

// A pool has some of each resource.
type pool [resources]*semaphore.Weighted

func newPool(divisor int64) (s pool) {
	for r, size := range sizes {
		s[r] = semaphore.NewWeighted(size / divisor)
	}
	return s
}

// A Gate is one server's resources.
type Gate struct {
	all     pool
	lookups *rate.Limiter
	rates   *lru.Cache[netip.Prefix, *rate.Limiter] // each client's part of lookups

	mu      sync.Mutex
	clients map[netip.Prefix]*client // those with requests under way
}

type client struct {
	quarter  pool
	requests int
}

// NewGate returns one with nothing taken.
func NewGate() *Gate {
	return &Gate{
		all: newPool(1), lookups: rate.NewLimiter(lookupRate, lookupBurst),
		rates: lru.New[netip.Prefix, *rate.Limiter](trackedClients), clients: map[netip.Prefix]*client{},
	}
}

// A request belongs to one goroutine, as far as Hold goes.
type request struct {
	gate    *Gate
	address netip.Prefix
	pools   []*pool // its client's quarter comes first, so that no more than that waits among the others
	held    []func()
}

type contextKey struct{}

// Enter begins a client's request, and leave ends it. An exempt client may have more than a quarter.
func (g *Gate) Enter(ctx context.Context, address netip.Prefix, exempt bool) (_ context.Context, leave func()) {
	r := &request{gate: g, pools: []*pool{&g.all}}
	if !exempt {
		r.address, r.pools = address, []*pool{&g.count(address, +1).quarter, &g.all}
		r.held = append(r.held, func() { g.count(address, -1) })
	}
	return context.WithValue(ctx, contextKey{}, r), func() {
		for _, release := range r.held {
			release()
		}
	}
}

func (g *Gate) count(address netip.Prefix, change int) *client {
	g.mu.Lock()
	defer g.mu.Unlock()
	c := g.clients[address]
	if c == nil {
		c = &client{quarter: newPool(quarters)}
		g.clients[address] = c
	}
	c.requests += change
	if c.requests == 0 {
		delete(g.clients, address)
	}
	return c
}

// AwaitReaders returns when there are none, or ctx ends.
func (g *Gate) AwaitReaders(ctx context.Context) { _ = g.all[Readers].Acquire(ctx, sizes[Readers]) }

// A lease is what a request has of one resource.
type lease struct {
	resource Resource
	amount   int64
}

// resize fails with ErrBusy, and then changes nothing. Only with wait does it join a queue.
func (l *lease) resize(ctx context.Context, amount int, wait bool) error {
	more := min(int64(amount), sizes[l.resource]/quarters) - l.amount
	r, limited := ctx.Value(contextKey{}).(*request)
	if !limited || more == 0 {
		return nil
	}
	for i, pool := range r.pools {
		if from := pool[l.resource]; more < 0 {
			from.Release(-more)
		} else if !from.TryAcquire(more) && (!wait || !await(ctx, from, more)) {
			for _, taken := range r.pools[:i] {
				taken[l.resource].Release(more)
			}
			return ErrBusy
		}
	}
	l.amount += more
	return nil
}

func (l *lease) end(ctx context.Context) { _ = l.resize(ctx, 0, false) } // giving back cannot fail

func await(ctx context.Context, from *semaphore.Weighted, n int64) bool {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return from.Acquire(ctx, n) == nil
}

// Take takes some of a resource, or fails with ErrBusy. Calling release again, or after a failure, does nothing.
func Take(ctx context.Context, resource Resource, amount int, wait bool) (release func(), err error) {
	l := &lease{resource: resource}
	return func() { l.end(ctx) }, l.resize(ctx, amount, wait)
}

// Hold takes one of a resource until the request ends.
func Hold(ctx context.Context, resource Resource, wait bool) error {
	release, err := Take(ctx, resource, 1, wait)
	hold(ctx, release)
	return err
}

func hold(ctx context.Context, release func()) {
	if r, limited := ctx.Value(contextKey{}).(*request); limited {
		r.held = append(r.held, release)
	}
}

// LookUp waits until a request may have one more name looked up, unless that is past its deadline.
func LookUp(ctx context.Context) error {
	r, limited := ctx.Value(contextKey{}).(*request)
	if !limited {
		return nil
	}
	quarter := func() *rate.Limiter { return rate.NewLimiter(lookupRate/quarters, lookupBurst/quarters) }
	if r.address.IsValid() && r.gate.rates.Obtain(r.address, 1, quarter).Wait(ctx) != nil || r.gate.lookups.Wait(ctx) != nil {
		return errors.New("too many names have been looked up lately; try again")
	}
	return nil
}

// ReadBody reads a request's body, and holds its room until the request ends.
// It may fail with ErrBusy, or past limit with an *http.MaxBytesError.
func ReadBody(w http.ResponseWriter, r *http.Request, limit int) ([]byte, error) {
	size := limit
	if r.ContentLength >= 0 {
		size = int(min(r.ContentLength, int64(limit)))
	}
	body, release, err := Read(r.Context(), http.MaxBytesReader(w, r.Body, int64(limit)), size)
	hold(r.Context(), release)
	return body, err
}

// Read reads a source of at most size bytes. Unless they prove few, it takes room for them, until release is called.
func Read(ctx context.Context, source io.Reader, size int) (data []byte, release func(), err error) {
	buffer := bytes.NewBuffer(make([]byte, 0, min(size, small)+bytes.MinRead))
	if n, err := buffer.ReadFrom(io.LimitReader(source, small)); err != nil || n < small {
		return buffer.Bytes(), func() {}, err
	}
	release, err = Take(ctx, Uploads, size, true)
	if err != nil {
		_, unread := io.Copy(io.Discard, source) // many clients read no answer until they have sent everything
		return nil, release, cmp.Or(unread, err)
	}
	buffer.Grow(size - small + bytes.MinRead)
	_, err = buffer.ReadFrom(source)
	if err != nil {
		release()
	}
	return buffer.Bytes(), release, err
}

// Only a few requests work at once, which bounds their memory and leaves the processor to the writer
// and to /health. What a request needs shows only as it runs, so each begins in a cheap turn, with room
// for a small answer. If it outgrows either, it takes more where that is free. Otherwise it is stopped,
// waits for what it lacked with nothing in memory, and runs again. So a cheap request never waits for
// more than the beginnings of costly ones, and no turn waits for a client.

// TimeLimit is how long a turn lasts.
const TimeLimit = 5 * time.Second

const (
	// cheapRows is about two milliseconds of work.
	cheapRows = 20_000
	// pauseRows is how often a long turn gives way. Otherwise a goroutine that is ready might wait 10 ms for each turn.
	pauseRows = 2500
)

// A Turn is a request's time at work.
type Turn struct {
	// Context ends with the request, or at the time limit.
	Context context.Context

	turn, room   lease
	rows, paused int
	// outgrown says that the work must run again, and lackedRoom that its answer is why.
	outgrown, lackedRoom bool
}

// Spend charges for work, in rows of the index or what takes as long. After false, the result is of no use.
func (t *Turn) Spend(rows int) bool {
	t.rows += rows
	if t.rows >= cheapRows && t.turn.resource == cheapTurns && !t.outgrown {
		t.End()
		t.outgrown = t.turn.resize(t.Context, 1, false) != nil
	}
	if t.rows-t.paused >= pauseRows && t.rows > cheapRows/2 {
		t.paused = t.rows
		runtime.Gosched()
	}
	return !t.outgrown && t.Context.Err() == nil
}

// Reserve makes room for an answer of some size, until that is sent. After false, the result is of no use.
func (t *Turn) Reserve(size int) bool {
	if size > max(int(t.room.amount), small) && t.room.resize(t.Context, size, false) != nil {
		t.outgrown, t.lackedRoom = true, true
	}
	return !t.outgrown
}

// End gives the turn up before a wait for something else. What follows must be little work.
func (t *Turn) End() {
	t.turn.end(t.Context)
	t.turn.resource = costlyTurns
}

// Answer calls work in a turn, and again whenever it outgrows that. Then it sends the result, unless that is an error.
func Answer(ctx context.Context, work func(*Turn) ([]byte, error), send func([]byte) error) error {
	for turns, lackedRoom := cheapTurns, false; ; {
		t := &Turn{turn: lease{resource: turns}, room: lease{resource: answers}, lackedRoom: lackedRoom}
		if err := t.run(ctx, work, send); !t.outgrown {
			return err
		}
		turns, lackedRoom = t.turn.resource, t.lackedRoom
	}
}

// Work is Answer for work that has nothing to send yet.
func Work(ctx context.Context, work func(*Turn) error) error {
	return Answer(ctx, func(t *Turn) ([]byte, error) { return nil, work(t) }, func([]byte) error { return nil })
}

func (t *Turn) run(ctx context.Context, work func(*Turn) ([]byte, error), send func([]byte) error) error {
	defer t.room.end(ctx)
	defer t.turn.end(ctx)
	if t.lackedRoom { // all that it may have, so that it need not wait again
		if err := t.room.resize(ctx, math.MaxInt, true); err != nil {
			return err
		}
	}
	if err := t.turn.resize(ctx, 1, true); err != nil {
		return err
	}
	var cancel context.CancelFunc
	t.Context, cancel = context.WithTimeout(ctx, TimeLimit)
	defer cancel()
	answer, err := work(t)
	if err != nil || !t.Reserve(len(answer)) {
		return err
	}
	t.turn.end(ctx)
	_ = t.room.resize(ctx, min(cap(answer), int(t.room.amount)), false) // it only gives back
	return send(answer)
}
