//go:build bridge

package bridge_test

import (
	"testing"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

func TestSembleIsGivenWhatItAlreadyHasAsAnUpdate(t *testing.T) {
	eachClient(t, func(_ *testing.T, r *rig) {
		r.create(card, "connection")
		fresh := r.create(card, "fresh")
		r.create(card, "record")
		r.store(card, "refused")
		w := r.run(sembleWorker, options{})
		w.handles("update connection "+card, fresh, "update record "+card)

		r.stream.Append(simnet.Delete(r.clock+1, author, card, "record"))
		w.handles("update connection "+card, fresh, "update record "+card, "delete record")
	})
}

func TestSemblesWorkerEndsWithoutItsDatabaseAndTheNextGoesOn(t *testing.T) {
	eachClient(t, func(t *testing.T, r *rig) {
		a, b, c := r.create(card, "a"), r.create(card, "b"), r.store(card, "c")
		first := r.run(sembleWorker, options{FailOn: "b"})
		testkit.Equal(t, "the worker's end", first.end(), "exit status 1")
		first.handles(a)
		r.run(sembleWorker, options{Place: first.place()}).handles(b, c)
	})
}
