package cli

import (
	"bufio"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

// backUp exports a store, and returns the file with a check that it has not changed since.
func backUp(t *testing.T, env []string) (path string, untouched func()) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "backup.jsonl")
	expect(t, env, []string{"export", path}, 0)
	good, err := os.ReadFile(path)
	testkit.Must(t, err)
	return path, func() {
		t.Helper()
		now, err := os.ReadFile(path)
		testkit.Must(t, err)
		testkit.Equal(t, "the backup", string(now), string(good))
	}
}

func TestARedisThatHoldsNoStoreIsRefused(t *testing.T) {
	redis := testkit.StartPlain(t)
	env := []string{"REDIS_URL=" + redis.URL}
	replayed(t, env).Stop()
	backup, untouched := backUp(t, env)
	refused := func(variables ...string) {
		t.Helper()
		changes := redis.InfoMap(t.Context(), "persistence").Item("Persistence", "rdb_changes_since_last_save")
		for _, verb := range []string{"export " + backup, "export", "verify"} {
			testkit.Equal(t, "output of "+verb, expect(t, variables, words(verb), 2, "there is no store").Stdout, "")
		}
		untouched()
		testkit.Equal(t, "writes", redis.InfoMap(t.Context(), "persistence").Item("Persistence", "rdb_changes_since_last_save"), changes)
	}
	refused(env[0], "ENDORSED_KEY_PREFIX=other:")
	refused(env[0] + "?db=1")
	testkit.Must(t, redis.FlushAll(t.Context()).Err())
	refused(env...)
}

func TestABackupOutlivesAStoreThatADaemonHasBegunAgain(t *testing.T) {
	s := newSite(t)
	daemon := s.serve()
	s.author("alder")
	s.settle(daemon)
	expect(t, s.env, words("block did:web:spam.example"), 0)
	backup, untouched := backUp(t, s.env)

	s.redis.Kill()
	testkit.Must(t, os.RemoveAll(filepath.Join(s.redis.Dir, "dump.rdb")))
	s.stream = simnet.StartJetstream(t) // it has no history to refill the store from
	daemon.Stop()
	s.redis.Start()
	expect(t, s.env, words("block did:web:spam.example"), 0)
	expect(t, s.env, []string{"export", backup}, 2, "the backup of another store")
	daemon = s.serve()
	expectBegun(t, s)
	expect(t, s.env, []string{"export", backup}, 2, "the backup of another store")
	s.author("birch")
	s.settle(daemon)
	expect(t, s.env, []string{"export", backup}, 2, "the backup of another store")
	untouched()

	// A store's own backups are replaced as ever.
	newer, _ := backUp(t, s.env)
	expect(t, s.env, []string{"export", newer}, 0)
}

func expectBegun(t *testing.T, s *site) {
	t.Helper()
	testkit.Eventually(t, func() error {
		if len(s.stream.Dials()) == 0 {
			return errors.New("the stream is not dialled yet")
		}
		return nil
	})
}

func TestAStoreOfNothingButADaemonsNotesIsRefused(t *testing.T) {
	redis := testkit.StartRedis(t)
	env := []string{"REDIS_URL=" + redis.URL}
	replayed(t, env).Stop()
	backup, untouched := backUp(t, env)
	daemon := testkit.Serve(t, env).Ready()
	redis.Kill()
	redis.Start()
	testkit.Eventually(t, func() error { return redis.Get(t.Context(), "endorse:db:row:m:gap").Err() })
	for _, verb := range []string{"export " + backup, "export", "verify"} {
		expect(t, env, words(verb), 2, "emptied")
	}
	untouched()
	expect(t, env, []string{"import", backup}, 0)
	expect(t, env, []string{"export", backup}, 0)
	expectCount(t, daemon, "fern.example", 2)
}

func TestAnExportFailsIfRedisIsEmptiedMeanwhile(t *testing.T) {
	s := newSite(t)
	daemon := s.serve()
	// Its output fills the pipe, so the export waits until the test reads on.
	s.publish(s.author("alder").Put(activities, "long", strings.Replace(activityBody, "{", `{"notes":"`+strings.Repeat("x", 500_000)+`",`, 1)))
	s.settle(daemon)
	daemon.Stop()

	var stderr strings.Builder
	cmd := testkit.Command(t.Context(), t, s.env, "export")
	cmd.Stderr = &stderr
	stdout, err := cmd.StdoutPipe()
	testkit.Must(t, err)
	testkit.Must(t, cmd.Start())
	output := bufio.NewReader(stdout)
	_, err = output.Peek(1)
	testkit.Must(t, errors.Join(err, s.redis.FlushAll(t.Context()).Err()))
	written, err := io.ReadAll(output)
	testkit.Must(t, err)
	testkit.Equal(t, "whether it looks whole", strings.Contains(string(written), `{"rows":`), false)
	_ = cmd.Wait()
	if cmd.ProcessState.ExitCode() != 3 || !strings.Contains(stderr.String(), "emptied") {
		t.Errorf("%s: %s", cmd.ProcessState, &stderr)
	}
}

func TestAVerifyFailsIfRedisIsEmptiedMeanwhile(t *testing.T) {
	s := newSite(t)
	s.author("alder")
	s.job(words("backfill --discover --apps semble"), 0)
	s.pds.Intercept(func(http.ResponseWriter, *http.Request) bool {
		s.redis.FlushAll(t.Context())
		return false
	})
	if result := testkit.Run(t, s.env, append(words("verify --apps semble"), s.Flags()...)...); result.Code < 2 || !strings.Contains(result.Stderr, "emptied") {
		t.Errorf("got %+v", result)
	}
}
