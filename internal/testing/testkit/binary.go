package testkit

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
)

// The path is fixed so that the build is skipped when nothing has changed.
var build = sync.OnceValues(func() (string, error) {
	path := filepath.Join(Root(), ".cache", "test-"+filepath.Base(os.Args[0]), "endorsed")
	cmd := exec.Command("go", "build", "-o", path, ".")
	cmd.Dir = Root()
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building endorsed: %w\n%s", err, output)
	}
	return path, nil
})

// Command prepares the real binary, in an empty directory and an environment
// that turns every public service off. Later variables and flags override that.
func Command(ctx context.Context, t testing.TB, env []string, args ...string) *exec.Cmd {
	t.Helper()
	path, err := build()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Dir = t.TempDir()
	cmd.Env = append([]string{
		"TMPDIR=" + t.TempDir(), // a killed daemon leaves its temporary store behind
		"ENDORSED_JETSTREAM_URL=", "ENDORSED_SLINGSHOT_URL=", "ENDORSED_PLC_URL=", "ENDORSED_RELAY_URL=",
		"ENDORSED_AUTO_BACKFILL=false", "BSKY_PROFILE_BACKFILL_ENABLED=false", "ENDORSED_LISTEN=127.0.0.1:0",
	}, env...)
	return cmd
}

// A Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Run runs a verb to its end.
func Run(t testing.TB, env []string, args ...string) Result {
	t.Helper()
	if _, err := build(); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := Command(ctx, t, env, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); ctx.Err() != nil || err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Fatalf("endorsed %s: %v\n%s", strings.Join(args, " "), err, &stderr)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// A Daemon is a running `endorsed serve`, killed when its test ends.
type Daemon struct {
	URL string
	PID int

	t    testing.TB
	cmd  *exec.Cmd
	log  func() string
	done chan struct{}
}

// Serve starts a daemon and returns once it answers, ready or not. A --listen
// among args must be a loopback address of the form --listen=HOST:PORT.
func Serve(t testing.TB, env []string, args ...string) *Daemon {
	t.Helper()
	return ServeBinary(t, "", env, args...)
}

// ServeBinary is Serve with another build of the daemon, unless path is empty.
func ServeBinary(t testing.TB, path string, env []string, args ...string) *Daemon {
	t.Helper()
	address := "127.0.0.1:" + FreePort(t)
	for _, arg := range args {
		if chosen, ok := strings.CutPrefix(arg, "--listen="); ok {
			address = chosen
		}
	}
	d := &Daemon{URL: "http://" + address, t: t, done: make(chan struct{})}
	d.cmd = Command(context.Background(), t, env, append([]string{"serve", "--listen", address}, args...)...)
	d.cmd.Path = cmp.Or(path, d.cmd.Path)
	d.cmd.Stderr, d.log = pipeLog(t)
	if err := d.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	d.PID = d.cmd.Process.Pid
	go func() {
		_ = d.cmd.Wait()
		close(d.done)
	}()
	t.Cleanup(func() {
		d.Kill()
		if t.Failed() {
			t.Logf("the log of the daemon at %s:\n%s", d.URL, d.Log())
		}
	})
	d.await("/health")
	return d
}

// Ready waits until the index is loaded.
func (d *Daemon) Ready() *Daemon {
	d.t.Helper()
	d.await("/ready")
	return d
}

func (d *Daemon) await(path string) {
	d.t.Helper()
	Eventually(d.t, func() error {
		select {
		case <-d.done:
			d.t.Fatalf("the daemon ended with code %d", d.cmd.ProcessState.ExitCode())
		default:
		}
		return d.Get(path, &struct{}{})
	})
}

var client = &http.Client{Timeout: time.Minute}

// Get decodes a route's JSON, and fails on any status but 200.
func (d *Daemon) Get(path string, into any) error {
	response, err := client.Get(d.URL + path)
	return decode(response, err, into)
}

// Post is Get with a JSON body.
func (d *Daemon) Post(path, body string, into any) error {
	response, err := client.Post(d.URL+path, "application/json", strings.NewReader(body))
	return decode(response, err, into)
}

func decode(response *http.Response, err error, into any) error {
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		body, _ := io.ReadAll(response.Body)
		return fmt.Errorf("%s: %s", response.Status, body)
	}
	return json.UnmarshalRead(response.Body, into, json.MatchCaseInsensitiveNames(true))
}

// Kill is kill -9.
func (d *Daemon) Kill() { d.end(syscall.SIGKILL) }

// Stop sends SIGTERM and returns the exit code.
func (d *Daemon) Stop() int { return d.end(syscall.SIGTERM) }

func (d *Daemon) end(signal os.Signal) int {
	_ = d.cmd.Process.Signal(signal)
	<-d.done
	return d.cmd.ProcessState.ExitCode()
}

// Exited waits for the daemon to end by itself, and returns the exit code.
func (d *Daemon) Exited() int {
	d.t.Helper()
	select {
	case <-d.done:
	case <-time.After(time.Minute):
		d.t.Fatal("the daemon is still running")
	}
	return d.cmd.ProcessState.ExitCode()
}

// Log returns all that the daemon has logged so far.
func (d *Daemon) Log() string { return d.log() }

// pipeLog returns a pipe for a log, and a function that gives all that has been written to it. That sends a zero
// down the pipe and waits for it, so it misses nothing that is on its way. A file would not do where the disk is full.
func pipeLog(t testing.TB) (pipe *os.File, read func() string) {
	t.Helper()
	out, pipe, err := os.Pipe()
	Must(t, err)
	t.Cleanup(func() { _ = pipe.Close() })
	logs := make(chan string)
	go func() {
		defer close(logs)
		defer out.Close()
		var log strings.Builder
		for parts := bufio.NewReader(out); ; logs <- log.String() {
			part, err := parts.ReadString(0)
			if err != nil {
				return
			}
			log.WriteString(strings.TrimSuffix(part, "\x00"))
		}
	}()
	return pipe, func() string {
		_, _ = pipe.Write([]byte{0}) // it fails only once the pipe is closed, and then logs is too
		return <-logs
	}
}
