package ingest

import (
	"context"
	"errors"
	"testing"

	"endorsed/internal/record"
)

// Offer is Submit, but returns once the changes are stored or delayed. Unlike Commit, it ends no delay.
func (w *Writer) Offer(ctx context.Context, changes ...record.Change) error {
	err := w.Submit(ctx, changes...)
	done := make(chan error, 1)
	w.submissions <- []item{{change: record.Progress{Meta: record.Meta{Name: record.Cursor}, Lazy: true}, done: done}}
	return errors.Join(err, <-done)
}

// Await is a Commit of nothing that is already in the queue, and so past the checks of submit.
func (w *Writer) Await() error {
	done := make(chan error, 1)
	w.submissions <- []item{{done: done}}
	return <-done
}

// AfterCommit calls check once a Commit of nothing has its answer, and keeps the writer from going on until then.
func (w *Writer) AfterCommit(check func()) (err error) {
	answered, blocking := make(chan error, 1), make(chan error)
	w.submissions <- []item{{done: answered}, {done: blocking}}
	defer func() { err = errors.Join(err, <-blocking) }() // even if check ends the test
	err = <-answered
	check()
	return err
}

// Hurry takes the pause between commits away, for one test.
func Hurry(t *testing.T) {
	usual := spacing
	spacing = 0
	t.Cleanup(func() { spacing = usual })
}
