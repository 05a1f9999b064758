package cli

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"endorsed/internal/record"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/simnet/pdsnet"
	"endorsed/internal/testing/testkit"
)

func TestDoctorPassesASoundInstallAndStoresNothing(t *testing.T) {
	network, redis, stream := pdsnet.New(t), testkit.StartRedis(t), simnet.StartJetstream(t, simnet.Identity(1, simnet.DID(1)))
	labeler := declaredLabeler(t, network)
	args := append(network.Flags(), "--redis-url", redis.URL, "--jetstream-url", stream.URL, "--labeler", labeler.DID)
	output := expect(t, nil, append(words("doctor"), args...), 0, "(no TLS) can be read as format 2").Stdout
	if strings.Count(output, " answers\n") != 5 || len(stream.Dials()) != 1 || len(labeler.Dials()) != 1 {
		t.Errorf("not every service was asked once:\n%s", output)
	}
	if keys := redis.DBSize(t.Context()).Val(); keys != 0 {
		t.Errorf("doctor left %d keys", keys)
	}
}

func TestDoctorSaysHowToFixEachFailure(t *testing.T) {
	stranger := httptest.NewServer(http.NotFoundHandler())
	defer stranger.Close()
	redis := testkit.StartRedis(t, "--maxmemory-policy", "allkeys-lru", "--user", "app", "on", ">hunter2", "~*", "+@all", "-@scripting")
	result := expect(t, nil, []string{
		"doctor", "--json", "--redis-url", "redis://app:hunter2@" + redis.Addr, "--labeler", simnet.DID(1),
		"--jetstream-url", "ws://u:hunter2@" + stranger.Listener.Addr().String(),
		"--slingshot-url", stranger.URL, "--plc-url", stranger.URL, "--relay-url", stranger.URL,
	}, 1, "allkeys-lru")
	var report struct {
		Checks []struct {
			Check string
			Fix   string `json:"mend"`
			OK    bool
		}
	}
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil {
		t.Fatal(err)
	}
	var failed []string
	for _, check := range report.Checks {
		if !check.OK && check.Fix != "" {
			failed = append(failed, check.Check)
		}
	}
	if got, want := strings.Join(failed, " "), "scripts eviction jetstream slingshot plc relay labeler"; got != want {
		t.Errorf("failures with advice: %s, want %s", got, want)
	}
}

func TestDoctorTellsWhatIsWrongWithTheStore(t *testing.T) {
	redis := testkit.StartRedis(t)
	expect(t, nil, words("doctor --redis-url redis://u:hunter2@"+redis.Addr), 1, "refused the user or password")
	expect(t, nil, words("doctor --redis-url redis://127.0.0.1:"+testkit.FreePort(t)), 1, "Redis is away", "To fix")
	expect(t, nil, words("doctor --require-redis"), 1, "REDIS_URL) is empty")
	redis.Set(t.Context(), "endorse:db:format", "99", 0)
	expect(t, nil, words("doctor --redis-url "+redis.URL), 1, "upgrade endorsed")

	dir := t.TempDir()
	env := []string{"ENDORSED_DATA_DIR=" + dir}
	expect(t, env, words("doctor"), 0, "none yet", "turned off")
	if files, _ := os.ReadDir(dir); len(files) > 0 {
		t.Errorf("doctor made %v", files)
	}
	daemon := replayed(t, env)
	expect(t, env, words("doctor"), 0, "in use by a daemon")
	daemon.Stop()
	expect(t, env, words("doctor"), 0, "can be read as format 2")
}

// declaredLabeler starts a labeler whose document the network's PLC serves.
func declaredLabeler(t *testing.T, network *pdsnet.Net) *simnet.Labeler {
	labeler := simnet.StartLabeler(t, simnet.DID(99))
	network.PLC.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		return strings.HasSuffix(r.URL.Path, labeler.DID) && json.NewEncoder(w).Encode(labeler.Document()) == nil
	})
	return labeler
}

func TestDoctorWarnsOfWhatWillPassTheFreeTier(t *testing.T) {
	redis := testkit.StartRedis(t)
	env := []string{"REDIS_URL=" + redis.URL}
	replayed(t, env).Stop()
	if output := expect(t, env, words("doctor"), 0, "so far this month", "the free tier holds 256.0 MB").Stdout; strings.Contains(output, "warn") {
		t.Errorf("a small store has a warning:\n%s", output)
	}
	for name, used := range map[record.MetaKey]int64{record.Spent(time.Now()): 500_001, record.Traffic(time.Now()): 10e9 + 1} {
		redis.Set(t.Context(), "endorse:db:row:m:"+string(name), fmt.Sprintf(`{"name":%q,"value":%d}`, name, used), 0)
	}
	testkit.Must(t, redis.SetRange(t.Context(), "ballast", 210_000_000, "x").Err())
	output := expect(t, env, words("doctor"), 0, "500001 so far", "10000.0 MB so far", "with --url").Stdout
	testkit.Equal(t, "warnings", len(regexp.MustCompile(`(?m)^warn +(commands|traffic|size) `).FindAllString(output, -1)), 3)
}
