package api

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/labstack/echo/v4"

	"endorsed/backfill"
	"endorsed/internal/web/reply"
)

// BackfillStreamType is the Accept that makes POST /admin/backfill answer with BackfillLines.
const BackfillStreamType = "application/x-ndjson"

// A BackfillLine is the state of a job. One is sent every second, changed or not,
// which keeps a proxy from cutting the stream. Only the last has Report or Error.
type BackfillLine struct {
	// Progress is nil while the repos are being found.
	Progress *jobProgress     `json:"progress,omitzero"`
	Waiting  storeWait        `json:"waiting,omitzero"`
	Report   *backfill.Report `json:"report,omitzero"`
	Error    string           `json:"error,omitzero"`
}

type jobProgress struct {
	Done  int `json:"done"`
	Total int `json:"total"`
}

// A storeWait lets a caller give up on a store that the daemon waits for without end.
type storeWait struct {
	Reason  string `json:"reason"`
	Seconds int    `json:"seconds"`
}

// streamJob shares only a pointer between the job and the caller, who thus cannot hold it up.
func (s *server) streamJob(out *echo.Response, job backfill.Job) error {
	out.Header().Set(echo.HeaderContentType, BackfillStreamType)
	out.Header().Set(echo.HeaderCacheControl, "no-store")
	out.Header().Set("X-Accel-Buffering", "no") // or nginx holds the lines back
	var progress atomic.Pointer[jobProgress]
	job.Progress = func(done, total int) { progress.Store(&jobProgress{done, total}) }

	running, stop := context.WithCancel(s.lifetime)
	defer stop()
	var sender sync.WaitGroup
	sender.Go(func() { s.sendProgress(running, out, &progress) })
	report, err := s.runJob(job)
	stop()
	sender.Wait()

	last := BackfillLine{Progress: progress.Load()}
	switch {
	case err == nil:
		last.Report = &report
	case s.lifetime.Err() != nil:
		last.Error = "the daemon is stopping"
	default:
		last.Error = err.Error()
	}
	return sendLine(out, last)
}

// sendProgress returns when ctx ends or the caller is gone.
func (s *server) sendProgress(ctx context.Context, out *echo.Response, progress *atomic.Pointer[jobProgress]) {
	for {
		line := BackfillLine{Progress: progress.Load()}
		if store := s.currentHealth().Store; store.Reason != "" {
			line.Waiting = storeWait{store.Reason, int(time.Since(store.Since).Seconds())}
		}
		if err := sendLine(out, line); err != nil {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
	}
}

// sendLine gives each line a deadline of its own, as the server's is for the whole reply.
func sendLine(out *echo.Response, line BackfillLine) error {
	text, err := json.Marshal(line, reply.Encoding)
	if err != nil {
		return err
	}
	connection := http.NewResponseController(out.Writer)
	if err := connection.SetWriteDeadline(time.Now().Add(requestTimeout)); err != nil {
		return err
	}
	if _, err := out.Write(append(text, '\n')); err != nil {
		return err
	}
	return connection.Flush()
}
