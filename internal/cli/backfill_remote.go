package cli

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"endorsed/api"
	"endorsed/backfill"
	"endorsed/internal/web/reply"
)

// backfill hands a job to the daemon, and follows it to its end.
func (d *remote) backfill(ctx context.Context, job backfill.Job) (report backfill.Report, err error) {
	body, err := json.Marshal(api.BackfillRequest{
		DIDs: texts(job.Actors), Roster: texts(job.Roster), FollowsOf: texts(job.FollowsOf),
		Discover: job.Discover, DryRun: job.DryRun, Verify: job.Verify,
	})
	if err != nil {
		return report, err
	}
	// Past its limit, the daemon may hang up before its 413 is read.
	if len(body) > reply.MaxBodyBytes {
		return report, usage("the accounts take %d bytes, and a daemon takes %d MiB in one job: split --dids-file over several runs", len(body), reply.MaxBodyBytes>>20)
	}
	err = d.do(ctx, adminCall{http.MethodPost, "/admin/backfill", body, api.LinesType, func(lines io.Reader) (err error) {
		report, err = d.awaitReport(lines, job.Progress)
		if err != nil && ctx.Err() != nil {
			return fmt.Errorf("%w; the job goes on in the daemon", errInterrupted)
		}
		return err
	}})
	return report, err
}

func (d *remote) awaitReport(body io.Reader, step func(done, total int)) (backfill.Report, error) {
	lines := jsontext.NewDecoder(body)
	for {
		var line api.BackfillLine
		if err := json.UnmarshalDecode(lines, &line); err != nil {
			return backfill.Report{}, fmt.Errorf("the daemon's answer was cut short, and the job may go on there: %s", d.quote(err.Error()))
		}
		if line.Progress != nil {
			step(line.Progress.Done, line.Progress.Total)
		}
		switch {
		case line.Report != nil:
			return *line.Report, nil
		case line.Error != "":
			return backfill.Report{}, fmt.Errorf("the job ended early: %s", d.quote(line.Error))
		case time.Duration(line.Waiting.Seconds)*time.Second > usualPatience:
			return backfill.Report{}, fmt.Errorf("gave up, as the daemon has waited for its store for over %s; the job goes on there: %s",
				usualPatience, d.quote(line.Waiting.Reason))
		}
	}
}
