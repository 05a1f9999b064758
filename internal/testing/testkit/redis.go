package testkit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"
)

// A Redis is a real server on loopback that lives as long as its test.
type Redis struct {
	*redis.Client
	Addr, URL, Dir string
	// Prefix is the key prefix that Sets reads under.
	Prefix string
	// Upstash, if set, is what listens at Addr.
	Upstash *Upstash

	t      testing.TB
	direct string // the server's own address
	args   []string
	cmd    *exec.Cmd
}

// RedisBinary finds the server to test against: $TEST_REDIS_SERVER, else redis-server on the PATH.
func RedisBinary(t testing.TB) string {
	t.Helper()
	path, err := exec.LookPath(cmp.Or(os.Getenv("TEST_REDIS_SERVER"), "redis-server"))
	if err != nil {
		t.Fatalf("these tests need a real Redis, which scripts/test installs: %v", err)
	}
	return path
}

// StartRedis starts an empty server, with extra redis-server arguments.
// With TEST_UPSTASH set, it is behind an Upstash.
func StartRedis(t testing.TB, args ...string) *Redis {
	t.Helper()
	if ViaUpstash() {
		return StartUpstash(t, args...)
	}
	return StartPlain(t, args...)
}

// ViaUpstash reports whether TEST_UPSTASH is set.
func ViaUpstash() bool { return os.Getenv("TEST_UPSTASH") != "" }

// StartPlain is StartRedis for a test that is about Redis itself.
func StartPlain(t testing.TB, args ...string) *Redis {
	t.Helper()
	return start(t, nil, append([]string{"--save", ""}, args...))
}

// StartSentinel starts a Sentinel with the lines of its configuration.
func StartSentinel(t testing.TB, config ...string) *Redis {
	t.Helper()
	file := filepath.Join(t.TempDir(), "sentinel.conf")
	if err := os.WriteFile(file, []byte(strings.Join(config, "\n")+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return start(t, []string{file, "--sentinel"}, nil)
}

func start(t testing.TB, first, last []string) *Redis {
	t.Helper()
	port := FreePort(t)
	r := &Redis{t: t, Addr: "127.0.0.1:" + port, Dir: t.TempDir(), Prefix: "endorse:"}
	r.URL, r.direct = "redis://"+r.Addr, r.Addr
	r.args = slices.Concat(first, []string{"--bind", "127.0.0.1", "--port", port, "--dir", r.Dir, "--logfile", filepath.Join(r.Dir, "log")}, last)
	r.Client = redis.NewClient(&redis.Options{Addr: r.Addr, DisableIdentity: true, DialerRetries: 1})
	t.Cleanup(func() {
		r.Kill()
		_ = r.Close()
	})
	r.Start()
	return r
}

// Start runs the server again after Stop or Kill, from its last snapshot.
func (r *Redis) Start() {
	r.t.Helper()
	r.cmd = exec.Command(RedisBinary(r.t), r.args...)
	if err := r.cmd.Start(); err != nil {
		r.t.Fatal(err)
	}
	Eventually(r.t, func() error {
		if err := r.Ping(context.Background()).Err(); err != nil && !redis.IsAuthError(err) {
			log, _ := os.ReadFile(filepath.Join(r.Dir, "log"))
			return fmt.Errorf("%w\n%s", err, log)
		}
		return nil
	})
	if r.Upstash != nil {
		r.Upstash.listen()
	}
}

// Stop saves a snapshot and shuts the server down, losing nothing.
func (r *Redis) Stop() {
	r.t.Helper()
	if err := r.ConfigSet(context.Background(), "save", "3600 1").Err(); err != nil {
		r.t.Fatal(err)
	}
	r.end(syscall.SIGTERM)
}

// Kill ends the server at once, losing all since its last snapshot.
func (r *Redis) Kill() { r.end(syscall.SIGKILL) }

func (r *Redis) end(signal os.Signal) {
	if r.Upstash != nil {
		r.Upstash.leave()
	}
	if r.cmd != nil {
		_ = r.cmd.Process.Signal(signal)
		_ = r.cmd.Wait()
		r.cmd = nil
	}
}

var unbilled = []string{"ping", "auth", "hello", "select", "info", "config", "command", "replconf", "psync"}

// Billed returns the commands run so far that a per-command plan charges for,
// calls inside scripts included.
func (r *Redis) Billed() int {
	r.t.Helper()
	info, err := r.Info(context.Background(), "commandstats").Result()
	if err != nil {
		r.t.Fatal(err)
	}
	total := 0
	if r.Upstash != nil {
		total = int(r.Upstash.Stale.Load())
	}
	for line := range strings.Lines(info) {
		name, stats, _ := strings.Cut(strings.TrimPrefix(line, "cmdstat_"), ":calls=")
		name, _, _ = strings.Cut(name, "|")
		if !slices.Contains(unbilled, name) {
			calls, _, _ := strings.Cut(stats, ",")
			n, _ := strconv.Atoi(calls)
			total += n
		}
	}
	return total
}

// AwaitBlocked returns once so many clients are blocked. Each node blocks on the log, a moment after
// its start and after each commit, so a test that counts commands must wait for that first.
func (r *Redis) AwaitBlocked(count int) {
	r.t.Helper()
	Eventually(r.t, func() error {
		if got := r.InfoMap(context.Background(), "clients").Item("Clients", "blocked_clients"); got != strconv.Itoa(count) {
			return fmt.Errorf("%s clients are blocked, not %d", got, count)
		}
		return nil
	})
}

// AwaitChores returns once the first writer of a store has done the housekeeping of
// its start, whose commands would count as a test's. The last chore looks for old entries in the log.
func (r *Redis) AwaitChores() {
	r.t.Helper()
	Eventually(r.t, func() error {
		if r.Calls("xrange") == 0 {
			return errors.New("the chores of a start are not done")
		}
		return nil
	})
}

// Calls returns how often a command, named in lower case, has run.
func (r *Redis) Calls(command string) int {
	stats := r.InfoMap(context.Background(), "commandstats").Item("Commandstats", "cmdstat_"+command)
	calls, _, _ := strings.Cut(strings.TrimPrefix(stats, "calls="), ",")
	n, _ := strconv.Atoi(calls)
	return n
}

// Sets returns the public endorsement sets, by subject, with sorted members.
func (r *Redis) Sets() (map[string][]string, error) {
	ctx, prefix := context.Background(), r.Prefix+"dids:"
	keys, err := r.Keys(ctx, prefix+"*").Result()
	if err != nil {
		return nil, err
	}
	sets := map[string][]string{}
	for _, key := range keys {
		members, err := r.SMembers(ctx, key).Result()
		if err != nil {
			return nil, err
		}
		slices.Sort(members)
		sets[key[len(prefix):]] = members
	}
	return sets, nil
}

// PublicKeys has the members of each key, less its prefix, with their scores or values.
type PublicKeys map[string]map[string]string

// Add gives a key a member.
func (k PublicKeys) Add(key, member, value string) {
	if k[key] == nil {
		k[key] = map[string]string{}
	}
	k[key][member] = value
}

// PublicKeys returns every set, sorted set and hash under the prefix.
func (r *Redis) PublicKeys() (PublicKeys, error) {
	const script = `local all, reads = {}, {set = {'SMEMBERS'}, zset = {'ZRANGE', 0, -1, 'WITHSCORES'}, hash = {'HGETALL'}}
for _, key in ipairs(redis.call('KEYS', ARGV[1])) do
  local kind = redis.call('TYPE', key).ok
  local read = reads[kind]
  if read then all[#all + 1] = {key, kind, redis.call(read[1], key, unpack(read, 2))} end
end
return all`
	all, err := r.Eval(context.Background(), script, nil, r.Prefix+"?[^b]*").Slice()
	keys := PublicKeys{}
	for _, each := range all {
		parts := each.([]any)
		key, kind, words := parts[0].(string)[len(r.Prefix):], parts[1].(string), parts[2].([]any)
		for i := 0; i < len(words); i++ {
			member, value := words[i].(string), ""
			if kind != "set" {
				i++
				value = words[i].(string)
			}
			if kind == "zset" {
				score, _ := strconv.ParseFloat(value, 64)
				value = strconv.FormatFloat(score, 'f', -1, 64)
			}
			keys.Add(key, member, value)
		}
	}
	return keys, err
}
