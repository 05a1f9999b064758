package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// A remote is a running daemon that does a verb's job through its admin routes.
type remote struct {
	url, token string
	// What the command line itself says about who does the job.
	typedURL, typedToken bool
	typedLocal           []string
}

// flags adds --url and --admin-token to a verb that has its Args. The flags that it has so far are for a local run only.
func (d *remote) flags(verb *cobra.Command) {
	f, checkArgs := verb.Flags(), verb.Args
	f.VisitAll(func(flag *pflag.Flag) { _ = f.SetAnnotation(flag.Name, local, []string{}) })
	f.StringVar(&d.url, "url", "", "`URL` of a running daemon that does the job, in place of this process")
	f.StringVar(&d.token, "admin-token", "", "the daemon's admin `token`, for --url")
	// Args runs before readEnvironment, after which a variable looks typed too.
	verb.Args = func(_ *cobra.Command, args []string) error {
		d.typedURL, d.typedToken = f.Changed("url"), f.Changed("admin-token")
		f.Visit(func(flag *pflag.Flag) {
			if isLocal(flag) {
				d.typedLocal = append(d.typedLocal, "--"+flag.Name)
			}
		})
		return checkArgs(verb, args)
	}
}

// chosenOver reports whether the daemon does the job. ENDORSED_URL may be meant
// for count and status alone, so it never takes a job away from a store.
func (d *remote) chosenOver(s *storeSettings) (bool, error) {
	switch {
	case d.typedURL && d.typedLocal != nil:
		return false, usage("%s can have no effect with --url: the daemon uses its own settings", strings.Join(d.typedLocal, ", "))
	case d.typedURL, d.url != "" && d.typedLocal == nil && s.mustExist() != nil:
		return true, d.check()
	case d.typedToken:
		return false, usage("--admin-token needs --url on the command line")
	case d.url != "":
		slog.Info("ENDORSED_URL is ignored, as this run has a store or settings of its own; pass --url to have the daemon do the job")
	}
	return false, nil
}

func (d *remote) check() error {
	d.url, d.token = strings.TrimRight(d.url, "/"), strings.TrimSpace(d.token)
	if err := checkURL("url", d.url, "https", "http"); err != nil {
		return err
	}
	switch {
	case d.token == "":
		return usage("--url needs the daemon's --admin-token (ENDORSED_ADMIN_TOKEN)")
	case strings.ContainsFunc(d.token, unicode.IsControl):
		return usage("--admin-token has a control character in it")
	}
	return nil
}

// A busyError is a refusal that may pass, of a job that has not begun.
type busyError struct {
	error
	wait time.Duration
}

// An adminCall is a request, and the way to read its answer.
type adminCall struct {
	method, path string
	body         []byte
	// accept is the type of the answer. Without one the answer is a 204, and read is not called.
	accept string
	read   func(io.Reader) error
}

// do offers a call until the daemon takes it, or has been busy for too long.
func (d *remote) do(ctx context.Context, call adminCall) error {
	var waited time.Duration
	for {
		err := d.attempt(ctx, call)
		busy, isBusy := errors.AsType[busyError](err)
		switch {
		case !isBusy:
			return err
		case waited+busy.wait > usualPatience:
			return fmt.Errorf("gave up, as the wait would pass %s: %w", usualPatience, err)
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

func (d *remote) attempt(ctx context.Context, call adminCall) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(usualPatience, func() { cancel(fmt.Errorf("it sent nothing for %s", usualPatience)) })
	defer silence.Stop()
	request, err := http.NewRequestWithContext(ctx, call.method, d.url+call.path, bytes.NewReader(call.body))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+d.token)
	request.Header.Set("Accept", cmp.Or(call.accept, "*/*"))
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", userAgent())
	response, err := unredirected.Do(request)
	if err != nil {
		return fmt.Errorf("no answer from the daemon: %s", d.quote(err.Error()))
	}
	defer response.Body.Close()
	switch code := response.StatusCode; {
	case code/100 != 2:
		return d.refusal(ctx, response)
	case call.accept == "" && code == http.StatusNoContent:
		return nil
	case call.accept == "" || !strings.HasPrefix(response.Header.Get("Content-Type"), call.accept):
		return errNotADaemon
	}
	return call.read(watchedBody{response.Body, silence})
}

// errNotADaemon keeps any other server's 200 from passing for a job that was done.
var errNotADaemon = errors.New("the answer from --url is not that of an endorsed daemon")

// A watchedBody runs the timer only during a read, so that a slow consumer is not taken for a silent daemon.
type watchedBody struct {
	body    io.Reader
	silence *time.Timer
}

func (b watchedBody) Read(p []byte) (int, error) {
	b.silence.Reset(usualPatience)
	defer b.silence.Stop()
	return b.body.Read(p)
}

// refusal tells what only the operator can mend from what a later run may get past.
func (d *remote) refusal(ctx context.Context, response *http.Response) error {
	code := response.StatusCode
	answer := fmt.Errorf("the daemon answered %d: %s", code, d.quote(causeOf(response)))
	retryAfter := response.Header.Get("Retry-After")
	switch {
	case retryAfter != "" && (code == http.StatusServiceUnavailable || code == http.StatusTooManyRequests):
		seconds, _ := strconv.ParseUint(retryAfter, 10, 16) // 0 for a date
		return busyError{answer, time.Duration(max(seconds, 1)) * time.Second}
	case code == http.StatusUnauthorized:
		return usage("the daemon refused --admin-token (ENDORSED_ADMIN_TOKEN): give the one that it was started with")
	case code == http.StatusNotFound:
		return d.whyNotFound(ctx, answer)
	case code/100 == 3:
		return usage("--url redirects to %s, and the token is not sent on: give the daemon's own URL", d.quote(response.Header.Get("Location")))
	case code == http.StatusConflict, code == http.StatusRequestTimeout, code == http.StatusTooManyRequests, code/100 != 4:
		return answer
	}
	return usageError{answer}
}

// whyNotFound asks /status, as the admin routes give one answer for two causes.
func (d *remote) whyNotFound(ctx context.Context, answer error) error {
	report, err := askStatus(ctx, d.url)
	switch {
	case err != nil:
		return usage("check --url: %w", answer)
	case report.ReadOnly:
		return usage("--url names a read-only replica: give the URL of the daemon that writes")
	}
	return usage("the daemon's admin routes are off: start it with --admin-token")
}

// quote makes the other side's text safe to print. A proxy may echo the request.
func (d *remote) quote(text string) string {
	return printable(strings.ReplaceAll(text, d.token, "TOKEN"))
}
