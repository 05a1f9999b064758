package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"endorsed/api"
	"endorsed/backfill"
)

// attempt sends the job once, and follows it to its end.
func (d *remote) attempt(ctx context.Context, body []byte, step func(done, total int)) (report backfill.Report, err error) {
	watched, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	heard := make(chan struct{})
	go func() { cancel(d.watchSilence(watched, heard)) }()
	defer func() {
		if err != nil && ctx.Err() != nil {
			err = fmt.Errorf("%w; the job goes on in the daemon", errInterrupted)
		}
	}()

	response, err := d.post(watched, body)
	if err != nil {
		return report, fmt.Errorf("no answer from the daemon: %s", d.quote(err.Error()))
	}
	defer response.Body.Close()
	switch {
	case response.StatusCode != http.StatusOK:
		return report, d.refusal(watched, response)
	case !strings.HasPrefix(response.Header.Get("Content-Type"), api.BackfillStreamType):
		return d.readPlain(response.Body)
	}
	return d.readStream(response.Body, func(line api.BackfillLine) {
		select {
		case heard <- struct{}{}:
		case <-watched.Done():
		}
		if line.Progress != nil {
			step(line.Progress.Done, line.Progress.Total)
		}
	})
}

// watchSilence returns when ctx ends, or with an error once the daemon has fallen silent.
func (d *remote) watchSilence(ctx context.Context, heard <-chan struct{}) error {
	streaming := false
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-heard:
			streaming = true
		case <-time.After(usualPatience):
			// An earlier release sends nothing until the job ends, so ask whether it lives.
			if streaming || getJSON(ctx, d.url+"/health", &struct{}{}) != nil {
				return fmt.Errorf("it sent nothing for %s", usualPatience)
			}
		}
	}
}

func (d *remote) readStream(body io.Reader, each func(api.BackfillLine)) (backfill.Report, error) {
	lines := jsontext.NewDecoder(body)
	for {
		var line api.BackfillLine
		if err := json.UnmarshalDecode(lines, &line); err != nil {
			return backfill.Report{}, fmt.Errorf("the daemon's answer was cut short, and the job may go on there: %s", d.quote(err.Error()))
		}
		each(line)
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

// readPlain takes the report of an earlier release, which does not stream.
func (d *remote) readPlain(body io.Reader) (report backfill.Report, err error) {
	err = json.UnmarshalRead(body, &report)
	// Without this, any server's JSON would pass for a run in which nothing failed.
	if report.Failures == nil {
		err = cmp.Or(err, errors.New("it has no list of failures"))
	}
	if err != nil {
		return report, fmt.Errorf("the answer from --url is not a whole report: %s", d.quote(err.Error()))
	}
	return report, nil
}
