//go:build pds

// Package pds_test runs the real binary against the reference PDS and PLC
// directory on loopback. scripts/test-pds installs them and runs it.
package pds_test

import (
	"crypto/rand"
	_ "embed"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"endorsed/internal/testing/testkit"
)

//go:embed servers.mjs
var servers string

var client = &http.Client{Timeout: time.Minute}

// A rig is a PDS, its PLC directory and a Redis, which all end with the test.
type rig struct {
	t          *testing.T
	redis      *testkit.Redis
	env        []string // for the binary
	pds, admin string   // a URL, and an Authorization header
	plc        string
	input      io.Writer // the servers' own
	// wipe replaces the servers with empty ones at the same addresses.
	wipe func()
}

// newRig takes any further variables of servers.mjs.
func newRig(t *testing.T, env ...string) *rig {
	installed := filepath.Join(testkit.Root(), ".cache", "pds")
	if _, err := os.Stat(filepath.Join(installed, "installed")); err != nil {
		t.Fatal("these tests need the reference PDS: run them with scripts/test-pds")
	}
	plcPort, pdsPort, password := testkit.FreePort(t), testkit.FreePort(t), rand.Text()
	r := &rig{t: t, redis: testkit.StartRedis(t), pds: "http://127.0.0.1:" + pdsPort}
	r.admin = "Basic " + base64.StdEncoding.EncodeToString([]byte("admin:"+password))
	r.env = []string{"REDIS_URL=" + r.redis.URL, "ENDORSED_PLC_URL=http://127.0.0.1:" + plcPort, "ENDORSED_ALLOW_PRIVATE_NETWORK=true"}
	r.plc = "http://127.0.0.1:" + plcPort
	r.start(installed, append(env, "PLC_PORT="+plcPort, "PDS_PORT="+pdsPort, "ADMIN_PASSWORD="+password))
	return r
}

func (r *rig) start(installed string, env []string) {
	t := r.t
	node := exec.CommandContext(t.Context(), "node", "--input-type=module", "--eval", servers)
	node.Dir, node.Stdout, node.Stderr = installed, t.Output(), t.Output()
	node.Env = append([]string{"DATA_DIR=" + t.TempDir()}, env...)
	input, err := node.StdinPipe() // which closes even if this process is killed
	testkit.Must(t, err)
	r.input = input
	r.wipe = func() {
		input.Close()
		_ = node.Wait()
		r.start(installed, env)
	}
	if err := node.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = node.Wait() })
	testkit.Eventually(t, func() error {
		_, _, err := send(http.MethodGet, r.pds+"/xrpc/_health", "", "", "")
		return err
	})
}

func send(method, url, authorization, contentType, body string) (status int, reply string, err error) {
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return 0, "", err
	}
	for name, value := range map[string]string{"Authorization": authorization, "Content-Type": contentType} {
		if value != "" {
			request.Header.Set(name, value)
		}
	}
	response, err := client.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}

// xrpc calls a com.atproto method of the PDS, which must succeed.
func (r *rig) xrpc(method, name, authorization, contentType, body string) gjson.Result {
	r.t.Helper()
	status, reply, err := send(method, r.pds+"/xrpc/com.atproto."+name, authorization, contentType, body)
	if err != nil || status != http.StatusOK {
		r.t.Fatalf("%s: HTTP %d %s, %v", name, status, reply, err)
	}
	return gjson.Parse(reply)
}

func (r *rig) post(name, authorization, format string, args ...any) gjson.Result {
	r.t.Helper()
	return r.xrpc(http.MethodPost, name, authorization, "application/json", fmt.Sprintf(format, args...))
}

// run runs a verb of the binary, checks its exit code and returns what it printed.
func (r *rig) run(code int, args ...string) string {
	r.t.Helper()
	got := testkit.Run(r.t, r.env, args...)
	if got.Code != code {
		r.t.Fatalf("%q exited %d, want %d:\n%s%s", args, got.Code, code, got.Stdout, got.Stderr)
	}
	return got.Stdout
}

type account struct {
	*rig
	did, bearer string
}

func (r *rig) newAccount(name string) account {
	r.t.Helper()
	session := r.post("server.createAccount", "", `{"handle":"%s.test","email":"%[1]s@mail.test","password":%q}`, name, rand.Text())
	return account{r, session.Get("did").Str, "Bearer " + session.Get("accessJwt").Str}
}

// tombstone ends the DID in the directory, and tells the PDS nothing.
func (a account) tombstone() {
	fmt.Fprintln(a.input, a.did)
	testkit.Eventually(a.t, func() error {
		status, _, err := send(http.MethodGet, a.plc+"/"+a.did, "", "", "")
		if status == http.StatusOK {
			return errors.New("the DID still resolves")
		}
		return err
	})
}

func (a account) put(collection, rkey, record string) {
	a.t.Helper()
	a.post("repo.putRecord", a.bearer, `{"repo":%q,"collection":%q,"rkey":%q,"record":%s}`, a.did, collection, rkey, record)
}

func (a account) delete(collection, rkey string) {
	a.t.Helper()
	a.post("repo.deleteRecord", a.bearer, `{"repo":%q,"collection":%q,"rkey":%q}`, a.did, collection, rkey)
}
