// Package faults breaks things under the real binary. Each test shows that its
// fault happened, and ends with Redis, the live daemon and a fresh boot all
// equal to a naive model.
package faults

import (
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/tidwall/gjson"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/web/status"
)

// These tests mostly wait, so more of them than cores can run at once.
func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "4")
	m.Run()
}

// A rig is a Redis, a Jetstream, and a model of what the Jetstream has sent.
type rig struct {
	*testing.T
	redis  *testkit.Redis
	stream *simnet.Jetstream
	model  simnet.Model
	env    []string // of every process

	unsent [][]byte
	last   int64 // the time_us of the last frame sent
}

const seed, events, actors = 1, 2000, 60

func newRig(t *testing.T, redisArgs ...string) *rig {
	t.Parallel()
	r := &rig{T: t, redis: testkit.StartRedis(t, redisArgs...), stream: simnet.StartJetstream(t), unsent: history(events)}
	r.set("REDIS_URL", r.redis.URL)
	return r
}

// history is a mixed stream in which busy accounts also leave, return and are
// deleted. The daemon's rewind covers some fifty of its events, so a cursor that
// passed stored data leaves a hole.
func history(length int) [][]byte {
	frames := simnet.Generate(seed, length, actors)
	for i, change := range []struct {
		actor  int
		status string
	}{{0, "deactivated"}, {1, "deactivated"}, {2, "deleted"}, {0, ""}} {
		at := length * (4 + i) / 8
		frames = slices.Insert(frames, at, simnet.Account(timeOf(frames[at-1])+1, simnet.Actor(seed, change.actor), change.status))
	}
	return frames
}

func endorsement(at int64) []byte {
	return simnet.Create(at, simnet.DID(1), "fund.at.endorse", "k", endorsing("fern.example"))
}

func endorsing(subject string) string {
	return fmt.Sprintf(`{"uri":%q,"createdAt":"2026-01-01T00:00:00Z"}`, subject)
}

func timeOf(frame []byte) int64 { return gjson.GetBytes(frame, "time_us").Int() }

func (r *rig) set(name, value string) { r.env = append(r.env, name+"="+value) }

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// do sends one command, given as words.
func (r *rig) do(server *testkit.Redis, command string) {
	r.Helper()
	var args []any
	for word := range strings.FieldsSeq(command) {
		args = append(args, word)
	}
	var err error
	r.until("no save for a replica to be under way", func() bool {
		err = server.Do(r.Context(), args...).Err()
		return !redis.HasErrorPrefix(err, "Background save")
	})
	r.must(err)
}

// viaProxy puts a proxy between later processes and Redis.
func (r *rig) viaProxy() *testkit.Proxy {
	proxy := testkit.StartProxy(r, r.redis.Addr)
	r.set("REDIS_URL", "redis://"+proxy.Addr)
	return proxy
}

func (r *rig) writer(args ...string) *testkit.Daemon {
	r.Helper()
	return testkit.Serve(r, r.env, append(args, "--jetstream-url", r.stream.URL)...).Ready()
}

func (r *rig) replica() *testkit.Daemon {
	r.Helper()
	return testkit.Serve(r, r.env, "--read-only").Ready()
}

// killOutright kills the only writer, and returns once Redis has run all that it was sent.
func (r *rig) killOutright(d *testkit.Daemon) {
	r.Helper()
	d.Kill()
	r.until("the end of its last commit", func() bool { return !strings.Contains(r.redis.ClientList(r.Context()).Val(), "cmd=evalsha") })
}

// rested starts a writer on an empty store, and waits for the chores of a start.
func (r *rig) rested() *testkit.Daemon {
	r.Helper()
	daemon := r.writer()
	r.redis.AwaitChores()
	return daemon
}

// midStream starts a writer, and returns once it has stored the start of the history.
func (r *rig) midStream() *testkit.Daemon {
	r.Helper()
	daemon := r.rested()
	r.send(500)
	r.caughtUp(daemon)
	return daemon
}

// send sends the next count frames of the history.
func (r *rig) send(count int) {
	count = min(count, len(r.unsent))
	r.emit(r.unsent[:count]...)
	r.unsent = r.unsent[count:]
}

func (r *rig) emit(frames ...[]byte) {
	r.stream.Append(frames...)
	r.model.Apply(frames...)
	for _, frame := range frames {
		r.last = max(r.last, timeOf(frame))
	}
}

// health fails the test on any status but 200.
func (r *rig) health(d *testkit.Daemon) (health status.Health) {
	r.Helper()
	r.must(d.Get("/health", &health))
	return health
}

func (r *rig) await(d *testkit.Daemon, what string, holds func(status.Health) bool) (health status.Health) {
	r.Helper()
	testkit.Eventually(r, func() error {
		health = r.health(d)
		if !holds(health) {
			return fmt.Errorf("want %s, and /health has %+v", what, health)
		}
		return nil
	})
	return health
}

func (r *rig) until(what string, holds func() bool) {
	r.Helper()
	testkit.Eventually(r, func() error {
		if !holds() {
			return fmt.Errorf("want %s", what)
		}
		return nil
	})
}

func (r *rig) caughtUp(d *testkit.Daemon) status.Health {
	r.Helper()
	return r.await(d, fmt.Sprint("the cursor ", r.last), func(h status.Health) bool { return h.Cursor >= r.last && h.Store.State == "ok" })
}

// waiting returns once the daemon gives a reason for waiting, in /health and in its log.
func (r *rig) waiting(d *testkit.Daemon, reason string) status.Health {
	r.Helper()
	r.logged(d, reason)
	return r.await(d, reason, func(h status.Health) bool { return h.Status == "degraded" && strings.Contains(h.Store.Reason, reason) })
}

func (r *rig) logged(d *testkit.Daemon, text string) {
	r.Helper()
	r.until(text+" in the log", func() bool { return strings.Contains(d.Log(), text) })
}

// stat reads the first number of a line of INFO.
func (r *rig) stat(section, name string) int {
	line := r.redis.InfoMap(r.Context(), section).Item(section, name)
	first, _, _ := strings.Cut(line, ",")
	n, _ := strconv.Atoi(first[strings.Index(first, "=")+1:])
	return n
}

func (r *rig) reloaded(d *testkit.Daemon) {
	r.Helper()
	r.await(d, "a reload", func(h status.Health) bool { return h.Store.Reloads > 0 })
}

func (r *rig) storedCursor() int64 {
	r.Helper()
	cursor, err := r.redis.Get(r.Context(), r.redis.Prefix+"cursor").Int64()
	r.must(err)
	return cursor
}

// beat sends an event of the present, so that the stream has no lag.
func (r *rig) beat() { r.stream.Append(simnet.Identity(time.Now().UnixMicro(), simnet.DID(100))) }
