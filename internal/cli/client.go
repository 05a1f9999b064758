package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/spf13/pflag"

	"endorsed/internal/web/status"
)

// Commands reach a daemon in two ways. status and count only read, so they look for one
// by themselves (findDaemon). A command that needs the admin token sends it nowhere
// but to the --url that the operator gave (inDaemon).

func lookUpFlags(s *settings, f *pflag.FlagSet) {
	f.StringVar(&s.url, "url", "", "`URL` of the daemon to ask, in place of the store")
	parsedVar(f, &s.listen, parseAddress, "listen", defaultListen, "port or `address` at which to look for a daemon on this machine (also PORT)")
}

// addressFile is where a daemon that has the file store locked says how to reach it.
func (s *settings) addressFile() string { return filepath.Join(s.dataDir, "address") }

// localURL says how this machine reaches a listener.
func localURL(address string) string {
	host, port, _ := net.SplitHostPort(address)
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	return "http://" + net.JoinHostPort(host, port)
}

// findDaemon returns the report of the daemon to ask, and leaves its URL in s.url. It returns nil if the store must be read.
func (s *settings) findDaemon(ctx context.Context) (*status.Report, error) {
	if s.url != "" {
		if err := s.checkDaemonURL(); err != nil {
			return nil, err
		}
		return s.askStatus(ctx)
	}
	s.url = localURL(s.listen)
	if address, err := os.ReadFile(s.addressFile()); err == nil && s.redisURL == "" {
		s.url = localURL(string(address))
	}
	storeNamed := s.redisURL != "" || s.flags.Changed("data-dir")
	report, err := s.askStatus(ctx)
	if err == nil && (!storeNamed || report.StoreID == s.storeID()) {
		return report, nil
	}
	if err := s.storeMustExist(); err != nil {
		return nil, usage("found no daemon to ask at %s, and %w, or name a daemon with --url", s.url, err)
	}
	return nil, nil
}

// checkDaemonURL assumes http only for this machine, since the admin token may follow.
func (s *settings) checkDaemonURL() error {
	if address, err := parseAddress(s.url); err == nil {
		if host, _, _ := net.SplitHostPort(address); host == "" || isLoopback(host) {
			s.url = localURL(address)
		}
	}
	s.url = strings.TrimRight(s.url, "/")
	return checkURL("url", s.url, "https", "http")
}

// askStatus tells a daemon from any other server that has JSON at /status.
func (s *settings) askStatus(ctx context.Context) (*status.Report, error) {
	report, err := getJSON[status.Report](ctx, s.url+"/status")
	if err == nil && (report.Store.State == "" || report.Started.IsZero()) {
		err = usage("check --url: its /status is not that of an endorsed daemon")
	}
	return &report, err
}

func getJSON[T any](ctx context.Context, url string) (value T, err error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return value, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return value, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return value, fmt.Errorf("the daemon answered %d: %s", response.StatusCode, printable(causeOf(response)))
	}
	err = json.UnmarshalRead(response.Body, &value)
	return value, err
}

// causeOf reads a refusal's message, which a proxy's page lacks.
func causeOf(response *http.Response) string {
	var failure struct {
		Message string `json:"message"`
	}
	_ = json.UnmarshalRead(io.LimitReader(response.Body, 64<<10), &failure)
	return cmp.Or(failure.Message, http.StatusText(response.StatusCode))
}

// localOnly annotates a flag that has no effect when --url hands the job to a daemon.
const localOnly = "local"

// adminFlags comes after the sets of flags that only a local run uses, and annotates them.
func adminFlags(s *settings, f *pflag.FlagSet) {
	f.VisitAll(func(flag *pflag.Flag) { _ = f.SetAnnotation(flag.Name, localOnly, []string{}) })
	f.StringVar(&s.url, "url", "", "`URL` of a daemon that does the job, with its own settings; ENDORSED_URL counts only if no store is named or found")
	f.StringVar(&s.adminToken, "admin-token", "", "that daemon's admin `token`")
}

// inDaemon reports whether the daemon does the job. ENDORSED_URL may be meant
// for count and status alone, so it never takes a job away from a store.
func (s *settings) inDaemon() (bool, error) {
	var typedLocal []string
	typed := map[string]bool{}
	s.flags.Visit(func(flag *pflag.Flag) {
		typed[flag.Name] = true
		if flag.Annotations[localOnly] != nil {
			typedLocal = append(typedLocal, "--"+flag.Name)
		}
	})
	switch {
	case typed["url"] && typedLocal != nil:
		return false, usage("%s can have no effect with --url: the daemon uses its own settings", strings.Join(typedLocal, ", "))
	case typed["url"], s.url != "" && typedLocal == nil && s.storeMustExist() != nil:
		return true, cmp.Or(s.checkDaemonURL(), s.checkToken())
	case typed["admin-token"]:
		return false, usage("--admin-token needs --url on the command line")
	case s.url != "":
		slog.Info("ENDORSED_URL is ignored, as this run has a store or settings of its own; pass --url to have the daemon do the job")
	}
	return false, nil
}

func (s *settings) checkToken() error {
	s.adminToken = strings.TrimSpace(s.adminToken)
	switch {
	case s.adminToken == "":
		return usage("--url needs the daemon's --admin-token (ENDORSED_ADMIN_TOKEN)")
	case strings.ContainsFunc(s.adminToken, unicode.IsControl):
		return usage("--admin-token has a control character in it")
	}
	return nil
}

// An adminCall is a request, and the way to read its answer.
type adminCall struct {
	method, path string
	body         []byte
	// accept is the type of the answer. Without one the answer is a 204, and read is not called.
	accept string
	read   func(io.Reader) error
}

// A busyError is a refusal that may pass, of a job that has not begun.
type busyError struct {
	error
	wait time.Duration
}

// callAdmin repeats a call until the daemon takes it, or has been busy for too long.
func (s *settings) callAdmin(ctx context.Context, call adminCall) error {
	for waited := time.Duration(0); ; {
		err := s.attempt(ctx, call)
		busy, isBusy := errors.AsType[busyError](err)
		switch {
		case !isBusy:
			return err
		case waited+busy.wait > patience:
			return fmt.Errorf("gave up, as the wait would pass %s: %w", patience, err)
		case waited == 0:
			slog.Info("waiting for the daemon", "reason", err)
		}
		waited += busy.wait
		select {
		case <-ctx.Done():
			return errInterrupted
		case <-time.After(busy.wait):
		}
	}
}

// unredirected keeps the token from every address but the operator's own.
var unredirected = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

func (s *settings) attempt(ctx context.Context, call adminCall) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(patience, func() { cancel(fmt.Errorf("it sent nothing for %s", patience)) })
	defer silence.Stop()
	request, err := http.NewRequestWithContext(ctx, call.method, s.url+call.path, bytes.NewReader(call.body))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+s.adminToken)
	request.Header.Set("Accept", cmp.Or(call.accept, "*/*"))
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", userAgent())
	response, err := unredirected.Do(request)
	if err != nil {
		return fmt.Errorf("no answer from the daemon: %s", s.quote(err.Error()))
	}
	defer response.Body.Close()
	switch code := response.StatusCode; {
	case code/100 != 2:
		return s.refusal(ctx, response)
	case call.accept == "" && code == http.StatusNoContent:
		return nil
	case call.accept == "" || !strings.HasPrefix(response.Header.Get("Content-Type"), call.accept):
		// Another server's 200 must not pass for a job that was done.
		return errors.New("the answer from --url is not that of an endorsed daemon")
	}
	return call.read(watchedBody{response.Body, silence})
}

// A watchedBody runs the timer only during a read, so that a slow consumer is not taken for a silent daemon.
type watchedBody struct {
	body    io.Reader
	silence *time.Timer
}

func (b watchedBody) Read(p []byte) (int, error) {
	b.silence.Reset(patience)
	defer b.silence.Stop()
	return b.body.Read(p)
}

// refusal tells what only the operator can correct from what a later run may get past.
func (s *settings) refusal(ctx context.Context, response *http.Response) error {
	code := response.StatusCode
	answer := fmt.Errorf("the daemon answered %d: %s", code, s.quote(causeOf(response)))
	retryAfter := response.Header.Get("Retry-After")
	switch {
	case retryAfter != "" && (code == http.StatusServiceUnavailable || code == http.StatusTooManyRequests):
		seconds, _ := strconv.ParseUint(retryAfter, 10, 16) // 0 for a date
		return busyError{answer, time.Duration(max(seconds, 1)) * time.Second}
	case code == http.StatusUnauthorized:
		return usage("the daemon refused --admin-token (ENDORSED_ADMIN_TOKEN): give the one that it was started with")
	case code == http.StatusNotFound: // which the admin routes give for two causes
		if report, err := s.askStatus(ctx); err != nil {
			return usage("check --url: %w", answer)
		} else if report.ReadOnly {
			return usage("--url names a read-only replica: give the URL of the daemon that writes")
		}
		return usage("the daemon's admin routes are off: start it with --admin-token")
	case code/100 == 3:
		return usage("--url redirects to %s, and the token is not sent on: give the daemon's own URL", s.quote(response.Header.Get("Location")))
	case code == http.StatusConflict, code == http.StatusRequestTimeout, code == http.StatusTooManyRequests, code/100 != 4:
		return answer
	}
	return usageError{answer}
}

// quote makes the other side's text safe to print. A proxy may echo the request.
func (s *settings) quote(text string) string {
	return printable(strings.ReplaceAll(text, s.adminToken, "TOKEN"))
}
