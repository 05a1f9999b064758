package browser_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"endorsed/collector"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/web/status"
)

// await returns once the daemon's report passes a check.
func await(t *testing.T, d *testkit.Daemon, check func(status.Report) bool) {
	t.Helper()
	testkit.Eventually(t, func() error {
		var report status.Report
		if err := d.Get("/status", &report); err != nil || check(report) {
			return err
		}
		return fmt.Errorf("the daemon says %+v", report)
	})
}

func serveFile(t *testing.T, path string, env ...string) *testkit.Daemon {
	d := testkit.Serve(t, env, "--replay", path)
	await(t, d, func(r status.Report) bool { return r.Stream.State == collector.Done })
	return d
}

func serveExample(t *testing.T, env ...string) *testkit.Daemon {
	return serveFile(t, filepath.Join(testkit.Root(), "examples", "stream.jsonl"), env...)
}

func serveFrames(t *testing.T, frames ...[]byte) *testkit.Daemon {
	path := filepath.Join(t.TempDir(), "frames.jsonl")
	if err := os.WriteFile(path, bytes.Join(frames, []byte("\n")), 0o600); err != nil {
		t.Fatal(err)
	}
	return serveFile(t, path)
}

// serveLive follows a stand-in stream, and returns once it has read these frames.
func serveLive(t *testing.T, frames ...[]byte) (*testkit.Daemon, *simnet.Jetstream) {
	stream := simnet.StartJetstream(t, frames...)
	d := testkit.Serve(t, nil, "--jetstream-url", stream.URL)
	await(t, d, func(r status.Report) bool { return r.Stream.Events >= int64(len(frames)) && r.Cursor != 0 })
	return d, stream
}

// proxyTo returns a proxy that reads a request's body before it passes it on, as nginx does.
//
// Go's own streams the body, and reads it once more after its last byte. If the daemon's answer overtakes
// that read, the proxy's server has closed the body by then. The proxy takes that for a failed request,
// and closes its connection to the daemon in the middle of the answer.
func proxyTo(t *testing.T, d *testkit.Daemon) *httputil.ReverseProxy {
	target, err := url.Parse(d.URL)
	testkit.Must(t, err)
	return &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		r.Out.Host = r.In.Host
		if r.Out.Body != nil {
			body, _ := io.ReadAll(r.Out.Body) // one that is cut short fails the request by its length
			r.Out.Body = io.NopCloser(bytes.NewReader(body))
		}
	}}
}

// behind puts a proxy before a daemon. Its hook reports whether it has answered a request itself.
func behind(t *testing.T, d *testkit.Daemon, hook func(http.ResponseWriter, *http.Request) bool) string {
	proxy := proxyTo(t, d)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !hook(w, r) {
			proxy.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// isFile reports whether a request is for a page or its scripts, and not for data.
func isFile(r *http.Request) bool {
	return r.URL.Path == "/" || r.URL.Path == "/explorer" || strings.HasPrefix(r.URL.Path, "/assets/")
}

// A delay keeps back the requests whose address or body has some text, until it is ended.
type delay struct {
	text      string
	suspended atomic.Bool
	arrived   atomic.Bool
	ended     chan struct{}
	end       func()
}

func newDelay(text string) *delay {
	d := &delay{text: text, ended: make(chan struct{})}
	d.end = sync.OnceFunc(func() { close(d.ended) })
	return d
}

func (d *delay) hook(_ http.ResponseWriter, r *http.Request) bool {
	body, _ := io.ReadAll(r.Body) // one that is cut short fails the request by its length
	r.Body = io.NopCloser(bytes.NewReader(body))
	if !isFile(r) && !d.suspended.Load() && strings.Contains(r.URL.String()+string(body), d.text) {
		d.arrived.Store(true)
		select {
		case <-d.ended:
		case <-r.Context().Done():
		}
	}
	return false
}

// begun waits until a request is being kept back.
func (d *delay) begun(t *testing.T) {
	t.Helper()
	testkit.Eventually(t, func() error {
		if !d.arrived.Load() {
			return fmt.Errorf("no request has %q", d.text)
		}
		return nil
	})
}

// slowly serves the example stream behind a delay.
func slowly(t *testing.T, text string) (address string, d *delay) {
	d = newDelay(text)
	address = behind(t, serveExample(t), d.hook)
	t.Cleanup(d.end) // before the proxy closes, which waits for its requests
	return address, d
}

const endorsements = "fund.at.graph.endorse"

func write(did, collection, rkey, format string, args ...any) []byte {
	return simnet.Create(time.Now().UnixMicro(), did, collection, rkey, `{"createdAt":"2026-01-01T00:00:00Z",`+fmt.Sprintf(format, args...)+"}")
}

func endorse(did, subject string) []byte {
	return write(did, endorsements, simnet.CID([]byte(subject)), `"subject":%q`, subject)
}

func named(did, name string) []byte {
	return write(did, "app.certified.actor.profile", "self", `"displayName":%q`, name)
}

func badge(issuer string) []byte {
	return write(issuer, "app.certified.badge.definition", "k", `"badgeType":"endorsement","title":"Partner"`)
}

func award(issuer, to string) []byte {
	return write(issuer, "app.certified.badge.award", to, `"badge":{"uri":"at://%s/app.certified.badge.definition/k","cid":%q},`+
		`"subject":{"$type":"app.certified.defs#did","did":%q}`, issuer, simnet.CID(nil), to)
}
