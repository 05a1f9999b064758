package cli

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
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
		for _, command := range []string{"export " + backup, "export", "verify"} {
			testkit.Equal(t, "output of "+command, expect(t, variables, words(command), 2, "there is no store").Stdout, "")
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

func TestABackupOutlivesAStoreThatNoDaemonHadBegun(t *testing.T) {
	s := backfilled(t)
	expect(t, s.env, words("block did:web:spam.example"), 0)
	backup, untouched := backUp(t, s.env)
	copied, _ := backUp(t, s.env)
	daemon := s.serve()
	s.settle(daemon)
	daemon.Stop()
	expect(t, s.env, []string{"export", copied}, 0)

	testkit.Must(t, s.redis.FlushAll(t.Context()).Err())
	s.settle(s.serve())
	s.job(words("backfill --did alder.test"), 0)
	expect(t, s.env, []string{"export", backup}, 2, "the backup of another store")
	untouched()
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
	for _, command := range []string{"export " + backup, "export", "verify"} {
		expect(t, env, words(command), 2, "emptied")
	}
	untouched()
	expect(t, env, []string{"import", backup}, 0)
	expect(t, env, []string{"export", backup}, 0)
	expectCount(t, daemon, "fern.example", 2)
}

// backfilled returns a site whose store no daemon has begun. One record is long enough to fill a pipe.
func backfilled(t *testing.T) *site {
	s := newSite(t)
	s.author("alder").Put(activities, "long", strings.Replace(activityBody, "{", `{"notes":"`+strings.Repeat("x", 500_000)+`",`, 1))
	s.job(words("backfill --did alder.test"), 0)
	return s
}

// exportAround calls meanwhile while an export waits for its reader.
func exportAround(s *site, meanwhile func()) testkit.Result {
	s.t.Helper()
	var stderr strings.Builder
	cmd := testkit.Command(s.t.Context(), s.t, s.env, "export")
	cmd.Stderr = &stderr
	stdout, err := cmd.StdoutPipe()
	testkit.Must(s.t, err)
	testkit.Must(s.t, cmd.Start())
	output := bufio.NewReader(stdout)
	_, err = output.Peek(1)
	testkit.Must(s.t, err)
	meanwhile()
	written, err := io.ReadAll(output)
	testkit.Must(s.t, err)
	_ = cmd.Wait()
	return testkit.Result{Stdout: string(written), Stderr: stderr.String(), Code: cmd.ProcessState.ExitCode()}
}

// verifyAround calls meanwhile while a verify waits for its first answer from the PDS.
func verifyAround(s *site, meanwhile func()) testkit.Result {
	s.t.Helper()
	var asked atomic.Bool
	waiting, answer := context.WithCancel(s.t.Context())
	s.pds.Intercept(func(http.ResponseWriter, *http.Request) bool {
		asked.Store(true)
		<-waiting.Done()
		return false
	})
	var stderr strings.Builder
	cmd := testkit.Command(s.t.Context(), s.t, s.env, append(words("verify"), s.Flags()...)...)
	cmd.Stderr = &stderr
	testkit.Must(s.t, cmd.Start())
	testkit.Eventually(s.t, func() error {
		if !asked.Load() {
			return errors.New("the PDS is not asked yet")
		}
		return nil
	})
	meanwhile()
	answer()
	_ = cmd.Wait()
	return testkit.Result{Stderr: stderr.String(), Code: cmd.ProcessState.ExitCode()}
}

func TestAnExportFailsIfRedisIsEmptiedMeanwhile(t *testing.T) {
	for name, refill := range map[string]func(s *site, backup string){
		"and stays so": func(*site, string) {},
		// The new store has the old one's rows, and a head that is further on.
		"and is restored": func(s *site, backup string) {
			expect(s.t, s.env, []string{"import", backup}, 0)
			for i := range 10 {
				expect(s.t, s.env, []string{"block", simnet.DID(100 + i)}, 0)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := backfilled(t)
			backup, _ := backUp(t, s.env)
			result := exportAround(s, func() {
				testkit.Must(t, s.redis.FlushAll(t.Context()).Err())
				refill(s, backup)
			})
			testkit.Equal(t, "whether it looks whole", strings.Contains(result.Stdout, `{"rows":`), false)
			if result.Code != 3 || !strings.Contains(result.Stderr, "emptied") {
				t.Errorf("exit code %d: %s", result.Code, result.Stderr)
			}
		})
	}
}

func TestAVerifyFailsIfRedisIsEmptiedMeanwhile(t *testing.T) {
	s := backfilled(t)
	result := verifyAround(s, func() {
		testkit.Must(t, s.redis.FlushAll(t.Context()).Err())
		expect(t, s.env, words("block did:web:spam.example"), 0) // what is left has no difference
	})
	if result.Code != 3 || !strings.Contains(result.Stderr, "emptied") {
		t.Errorf("got %+v", result)
	}
}

func TestADaemonVerifiesNoEmptiedStore(t *testing.T) {
	s := backfilled(t)
	const token = "--admin-token=0123456789abcdef0123456789abcdef"
	// This daemon has no stream to write for, and no public sets whose audit would show the loss.
	serve := func() *testkit.Daemon {
		return testkit.Serve(t, s.env, append(s.Flags(), "--apps=semble", token)...).Ready()
	}
	daemon := serve()
	expect(t, nil, []string{"verify", token, "--url", daemon.URL}, 0)
	testkit.Must(t, s.redis.FlushAll(t.Context()).Err())
	expect(t, nil, []string{"verify", token, "--url", daemon.URL}, 3)
	daemon.Kill()
	expect(t, nil, []string{"verify", token, "--url", serve().URL}, 3, "there is no store")
}

func TestWhatADaemonNotesMeanwhileFailsNoExportOrVerify(t *testing.T) {
	for command, around := range map[string]func(*site, func()) testkit.Result{"export": exportAround, "verify": verifyAround} {
		t.Run(command, func(t *testing.T) {
			s := backfilled(t)
			s.stream = simnet.StartJetstream(t) // with no history, so no record changes
			result := around(s, func() {
				// The first notes when the store began. The second follows more than the first, which is a gap.
				for _, apps := range []string{"semble", "semble,atfund"} {
					daemon := s.serve("--apps", apps)
					s.settle(daemon)
					daemon.Stop()
				}
			})
			testkit.Equal(t, "rows of metadata", s.redis.Exists(t.Context(), "endorse:db:row:m:began", "endorse:db:row:m:gap").Val(), 2)
			if result.Code != 0 {
				t.Errorf("exit code %d: %s", result.Code, result.Stderr)
			}
		})
	}
}
