package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"

	"endorsed/api"
	"endorsed/backfill"
	"endorsed/internal/web/reply"
)

// A remote is a running daemon that does a job through its admin route.
type remote struct{ url, token string }

// unredirected keeps the token from every address but the operator's own.
var unredirected = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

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

// run offers the job until the daemon takes it, or has been busy for too long.
func (d *remote) run(ctx context.Context, job backfill.Job) (backfill.Report, error) {
	body, err := encodeJob(job)
	if err != nil {
		return backfill.Report{}, err
	}
	var waited time.Duration
	for {
		report, err := d.attempt(ctx, body, job.Progress)
		busy, isBusy := errors.AsType[busyError](err)
		switch {
		case !isBusy:
			return report, err
		case waited+busy.wait > usualPatience:
			return report, fmt.Errorf("gave up, as the wait would pass %s: %w", usualPatience, err)
		case waited == 0:
			slog.Info("waiting for the daemon", "reason", err)
		}
		waited += busy.wait
		select {
		case <-ctx.Done():
			return report, errInterrupted
		case <-time.After(busy.wait):
		}
	}
}

func encodeJob(job backfill.Job) ([]byte, error) {
	body, err := json.Marshal(api.BackfillRequest{
		DIDs: actorNames(job.Actors), Roster: actorNames(job.Roster), FollowsOf: actorNames(job.FollowsOf),
		Discover: job.Discover, DryRun: job.DryRun, Verify: job.Verify,
	})
	// Past its limit, the daemon may hang up before its 413 is read.
	if len(body) > reply.MaxBodyBytes {
		return nil, usage("the accounts take %d bytes, and a daemon takes %d MiB in one job: split --dids-file over several runs", len(body), reply.MaxBodyBytes>>20)
	}
	return body, err
}

func actorNames(actors []syntax.AtIdentifier) (names []string) {
	for _, actor := range actors {
		names = append(names, string(actor))
	}
	return names
}

func (d *remote) post(ctx context.Context, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, d.url+"/admin/backfill", bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+d.token)
	request.Header.Set("Accept", api.BackfillStreamType)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", userAgent())
	return unredirected.Do(request)
}

// refusal tells what only the operator can mend from what a later run may get past.
func (d *remote) refusal(ctx context.Context, response *http.Response) error {
	code, cause := response.StatusCode, causeOf(response)
	answer := fmt.Errorf("the daemon answered %d: %s", code, d.quote(cause))
	retryAfter := response.Header.Get("Retry-After")
	switch {
	case retryAfter != "" && (code == http.StatusServiceUnavailable || code == http.StatusTooManyRequests):
		seconds, _ := strconv.ParseUint(retryAfter, 10, 16) // 0 for a date
		return busyError{answer, time.Duration(max(seconds, 1)) * time.Second}
	case strings.Contains(cause, "discovery needs a relay"): // a 503 from an earlier release
		return usage("--discover needs a relay, and the daemon's --relay-url is empty")
	case strings.Contains(cause, `unknown member "/roster"`):
		return usage("the daemon's release is too old for --dids-file: upgrade it, or name the accounts with --did")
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
