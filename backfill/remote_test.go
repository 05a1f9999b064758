package backfill_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/testing/simnet/pdsnet"
	"endorsed/internal/testing/testkit"
)

var withToken = []string{"ENDORSED_ADMIN_TOKEN=hunter2"}

func (r *rig) adminDaemon() *testkit.Daemon {
	return testkit.Serve(r.t, append(r.env(), withToken...), r.Flags()...).Ready()
}

// remote has a daemon run a verb, and checks the exit code.
func (r *rig) remote(daemon *testkit.Daemon, code int, args ...string) testkit.Result {
	r.t.Helper()
	got := testkit.Run(r.t, withToken, slices.Concat(args, []string{"--url", daemon.URL})...)
	if got.Code != code {
		r.t.Fatalf("%q with --url exited %d, want %d:\n%s%s", args, got.Code, code, got.Stdout, got.Stderr)
	}
	return got
}

// alike runs a job that changes nothing both ways, and wants one report that holds text.
func (r *rig) alike(daemon *testkit.Daemon, code int, text string, args ...string) {
	r.t.Helper()
	local, remote := r.command(code, args...), r.remote(daemon, code, args...)
	testkit.Equal(r.t, fmt.Sprint("the report of ", args), remote.Stdout, local.Stdout)
	if !strings.Contains(remote.Stdout, text) || !strings.Contains(remote.Stderr, "reading repos") {
		r.t.Errorf("%q lacks %q or its progress:\n%s%s", args, text, remote.Stdout, remote.Stderr)
	}
}

func (r *rig) fileOf(text string) string {
	path := filepath.Join(r.t.TempDir(), "members.txt")
	testkit.Must(r.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestALocalAndARemoteRunReportAlike(t *testing.T) {
	r := newRig(t)
	a := r.author(r.pds, "a", "fern.example")
	b := r.author(r.pds, "b", "fern.example", "moss.example")
	a.Put("app.bsky.graph.follow", "k", fmt.Sprintf(`{"subject":%q}`, b.DID))
	daemon := r.adminDaemon()

	r.alike(daemon, 0, "no author is known yet", "backfill")
	r.alike(daemon, 0, "records: 1 to add", "backfill", "--dry-run", "--did", "a.test")
	r.alike(daemon, 0, "records: 2 to add", "backfill", "--dry-run", "--follows-of", "a.test")
	r.alike(daemon, 0, "records: 3 to add", "backfill", "--dry-run", "--dids-file", r.fileOf("a.test\n@b.test\n"))
	r.alike(daemon, 1, `"added": 3`, "verify", "--discover", "--json")
	r.wantCounts(counts{})

	testkit.Equal(t, "the report", r.remote(daemon, 0, "backfill", "--discover").Stdout,
		"repos: 2 changed, 0 unchanged, 0 unavailable, 0 failed\nrecords: 3 added, 0 updated, 0 removed\n")
	r.wantCounts(counts{"fern.example": 2, "moss.example": 1})
	r.alike(daemon, 0, "no differences", "verify")
	r.alike(daemon, 1, "failed   did:plc:typo: DID not found", "backfill", "--did", "did:plc:typo")
	r.redis.SAdd(t.Context(), "endorse:dids:fern.example", "did:plc:intruder")
	r.alike(daemon, 1, "extra: did:plc:intruder", "verify")
}

func TestARemoteRunListsAnUnchangedRepoForDIDButNotForAFile(t *testing.T) {
	r := newRig(t)
	r.author(r.pds, "a", "fern.example")
	daemon := r.adminDaemon()
	r.remote(daemon, 0, "backfill", "--discover")
	pages := r.pds.Requests("listRecords")
	r.remote(daemon, 0, "backfill", "--dids-file", r.fileOf("a.test"))
	testkit.Equal(t, "pages after --dids-file", r.pds.Requests("listRecords"), pages)
	r.remote(daemon, 0, "backfill", "--did", "a.test")
	testkit.Equal(t, "pages after --did", r.pds.Requests("listRecords"), pages+len(r.runner.Collections)+1) // one for each, and one that ends the full one
}

func TestAFileThatNamesNoAccountReadsNothing(t *testing.T) {
	r := newRig(t)
	r.author(r.pds, "a", "fern.example")
	daemon, empty := r.adminDaemon(), r.fileOf("# nobody yet\n")
	r.remote(daemon, 0, "backfill", "--discover")
	requests := r.pds.Requests("")
	for _, verb := range []string{"backfill", "verify"} {
		for _, got := range []testkit.Result{r.command(0, verb, "--dids-file", empty), r.remote(daemon, 0, verb, "--dids-file", empty)} {
			testkit.Equal(t, "the report", got.Stdout, "repos: 0 changed, 0 unchanged, 0 unavailable, 0 failed\nno differences\n")
			testkit.Equal(t, "whether it warns", strings.Contains(got.Stderr, "names no account"), true)
		}
	}
	testkit.Equal(t, "requests", r.pds.Requests(""), requests)
	r.alike(daemon, 0, "1 unchanged", "verify", "--dids-file", empty, "--discover")
}

func TestAllowedFailuresExcuseOnlyRepos(t *testing.T) {
	r := newRig(t)
	a := r.author(r.pds, "a", "fern.example")
	r.author(r.pds, "b", "fern.example")
	dead := r.NewPDS()
	r.author(dead, "c", "fern.example")
	r.author(dead, "d", "fern.example")
	daemon := r.adminDaemon()
	r.remote(daemon, 0, "backfill", "--discover")
	dead.Intercept(pdsnet.Reply("", http.StatusForbidden, ""))

	for limit, code := range map[string]int{"0": 1, "1": 1, "2": 0, "2%": 1, "49.9%": 1, "50 %": 0} {
		r.alike(daemon, code, "HTTP 403\nrepos: 0 changed, 2 unchanged, 0 unavailable, 2 failed", "backfill", "--allow-failures", limit)
	}
	r.alike(daemon, 0, "2 failed", "verify", "--allow-failures=2")
	r.alike(daemon, 1, "failed   follows of c.test", "backfill", "--allow-failures=100%", "--follows-of=c.test")
	r.Relay.Intercept(pdsnet.Reply("", http.StatusForbidden, ""))
	r.alike(daemon, 1, "failed   discovery", "backfill", "--allow-failures=9", "--discover")
	endorse(a, "k", "moss.example")
	r.alike(daemon, 1, "records: 1 to add", "verify", "--allow-failures=100%")
}

func TestARemoteRunDoesNotReadTheStore(t *testing.T) {
	r := newRig(t)
	for i := range 20 {
		a := r.author(r.pds, fmt.Sprint("a", i))
		for k := range 50 {
			endorse(a, syntax.RecordKey(fmt.Sprint("k", k)), fmt.Sprintf("s%d.example", k%2))
		}
	}
	r.run(discover, report{Changed: 20, Added: 1000})
	r.node.Stop()
	daemon := r.adminDaemon()
	r.redis.AwaitChores()
	sentDuring := func(run func()) int {
		sent := func() int {
			bytes, err := strconv.Atoi(r.redis.InfoMap(t.Context(), "stats").Item("Stats", "total_net_output_bytes"))
			testkit.Must(t, err)
			return bytes
		}
		before := sent()
		run()
		return sent() - before
	}
	local := sentDuring(func() { r.command(0, "backfill", "--discover") })
	remote := sentDuring(func() { r.remote(daemon, 0, "backfill", "--discover") })
	t.Logf("Redis sent %d bytes for a local run, and %d for a remote one", local, remote)
	if remote > local/20 {
		t.Error("the remote run is not far cheaper")
	}
}

// A stalledJob is a remote backfill whose one PDS does not answer until release.
type stalledJob struct {
	*exec.Cmd
	log     *bufio.Reader
	release func()
}

// stallJob returns once the client has logged the job's progress.
func (r *rig) stallJob(daemon *testkit.Daemon) stalledJob {
	r.author(r.pds, "a", "fern.example")
	released := make(chan struct{})
	job := stalledJob{release: sync.OnceFunc(func() { close(released) })}
	r.t.Cleanup(job.release)
	r.pds.Intercept(func(http.ResponseWriter, *http.Request) bool {
		<-released
		return false
	})
	job.Cmd = testkit.Command(r.t.Context(), r.t, withToken, "backfill", "--discover", "--url", daemon.URL)
	stderr, err := job.StderrPipe()
	testkit.Must(r.t, err)
	testkit.Must(r.t, job.Start())
	job.log = bufio.NewReader(stderr)
	line, _ := job.log.ReadString('\n')
	if !strings.Contains(line, "done=0 of=1") {
		r.t.Fatalf("the first line is %q", line)
	}
	return job
}

func (j stalledJob) breaksWith(t *testing.T, text string) {
	t.Helper()
	log, _ := io.ReadAll(j.log)
	_ = j.Wait()
	if j.ProcessState.ExitCode() != 3 || !strings.Contains(string(log), text) {
		t.Errorf("%s, want 3 with %q:\n%s", j.ProcessState, text, log)
	}
}

func TestARemoteJobOutlivesItsClient(t *testing.T) {
	r := newRig(t)
	daemon := r.adminDaemon()
	job := r.stallJob(daemon)
	testkit.Must(t, job.Process.Signal(os.Interrupt))
	job.breaksWith(t, "interrupted; the job goes on in the daemon")
	if log := r.remote(daemon, 3, "verify", "--allow-failures=100%").Stderr; !strings.Contains(log, "already running") {
		t.Errorf("a second job got %s", log)
	}
	job.release()
	r.awaitCounts(counts{"fern.example": 1})
	var next testkit.Result
	r.await("the job ends", func() bool {
		next = testkit.Run(t, withToken, "verify", "--url", daemon.URL)
		return !strings.Contains(next.Stderr, "already running")
	})
	testkit.Equal(t, "the exit code of the next job", next.Code, 0)
}

func TestARemoteRunWhoseDaemonEndsExits3(t *testing.T) {
	for text, end := range map[string]func(*testkit.Daemon){
		"cut short":              (*testkit.Daemon).Kill,
		"the daemon is stopping": func(d *testkit.Daemon) { d.Stop() },
	} {
		t.Run(text, func(t *testing.T) {
			r := newRig(t)
			daemon := r.adminDaemon()
			job := r.stallJob(daemon)
			end(daemon)
			job.breaksWith(t, text)
		})
	}
}
