package api

import (
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/labstack/echo/v4"

	"endorsed/backfill"
	"endorsed/internal/web/reply"
)

// LinesType is the media type of JSON lines. As the Accept of POST /admin/backfill, it asks for BackfillLines.
const LinesType = "application/x-ndjson"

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
	beginLines(out)
	var progress atomic.Pointer[jobProgress]
	job.Progress = func(done, total int) { progress.Store(&jobProgress{done, total}) }
	ended := make(chan BackfillLine, 1)
	go func() { ended <- s.lastLine(s.runJob(job)) }()
	for {
		line := BackfillLine{Progress: progress.Load()}
		if store := s.currentHealth().Store; store.Reason != "" {
			line.Waiting = storeWait{store.Reason, int(time.Since(store.Since).Seconds())}
		}
		_ = sendLine(out, line) // the job goes on if the caller is gone
		select {
		case last := <-ended:
			last.Progress = progress.Load()
			return sendLine(out, last)
		case <-time.After(time.Second):
		}
	}
}

func (s *server) lastLine(report backfill.Report, err error) BackfillLine {
	switch {
	case err == nil:
		return BackfillLine{Report: &report}
	case s.lifetime.Err() != nil:
		return BackfillLine{Error: "the daemon is stopping"}
	}
	return BackfillLine{Error: err.Error()}
}

func sendLine(out *echo.Response, line BackfillLine) error {
	text, err := json.Marshal(line, reply.Encoding)
	if err != nil {
		return err
	}
	err = sendWithin(requestTimeout, out, "%s\n", text)
	out.Flush() // not deferred, or it would send a status that needIndex has stopped
	return err
}

func beginLines(out *echo.Response) {
	out.Header().Set(echo.HeaderContentType, LinesType)
	out.Header().Set(echo.HeaderCacheControl, "no-store")
	out.Header().Set("X-Accel-Buffering", "no") // or nginx holds the lines back
}

// export holds one page of the store at a time.
func (s *server) export(c echo.Context) error {
	out := c.Response()
	beginLines(out)
	empty, err := s.Node.Export(c.Request().Context(), pacedWriter{out})
	switch {
	case err == nil && !empty:
		return nil
	case out.Committed:
		slog.Warn("an export ended early", "reason", err)
		panic(http.ErrAbortHandler) // a reply that ended in good order would pass for a backup with curl
	}
	out.Header().Del(echo.HeaderContentType)
	if empty {
		return reply.Problem(http.StatusUnprocessableEntity, "%v", backfill.ErrNoStore)
	}
	return reply.Problem(http.StatusServiceUnavailable, "%v", err)
}

// A pacedWriter goes on for as long as its reader takes something.
type pacedWriter struct{ out *echo.Response }

func (w pacedWriter) Write(p []byte) (int, error) {
	// It has longer than a reader of the feed, as an import behind a pipe first loads its index.
	if err := sendWithin(6*slowReader, w.out, "%s", p); err != nil {
		return 0, err
	}
	return len(p), nil
}
