package view_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"endorsed/internal/index"
	"endorsed/internal/ingest"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/view"
	"endorsed/store"
)

// spoil damages a folder's files wherever they have some text.
func spoil(t *testing.T, dir, text string) {
	files, err := filepath.Glob(filepath.Join(dir, "*.segment"))
	testkit.Must(t, err)
	for _, file := range files {
		data, err := os.ReadFile(file)
		testkit.Must(t, err)
		testkit.Must(t, os.WriteFile(file, bytes.ReplaceAll(data, []byte(text), bytes.ToUpper([]byte(text))), 0o600))
	}
}

func TestAPlanThatMeetsDamageIsNotStoredAndALoadMendsIt(t *testing.T) {
	held := endorsement(a, fern)
	r, dir := start(t, nodetest.Catalog(), held), t.TempDir()
	r.boot(dir)
	r.load()
	r.shutDown()
	spoil(t, dir, "extra")
	r.boot(dir)
	r.load()
	head := r.storeHead()
	testkit.Equal(t, "readiness before the damage is met", r.Ready(), true)

	plan := func(s *index.Snapshot) (*ingest.Plan, error) {
		if s.Entry(held.URI).Exists() {
			return nil, nil
		}
		return &ingest.Plan{Commit: &store.Commit{}, Puts: []index.Put{r.Prepare(endorsement(a, moss))}}, nil
	}
	expectError(t, r.Advance(t.Context(), plan), view.ErrDamaged)
	testkit.Equal(t, "the store's head", r.storeHead(), head)
	testkit.Equal(t, "readiness", r.Ready(), false)

	r.load()
	testkit.Equal(t, "readiness after a load", r.Ready(), true)
	testkit.Equal(t, "body", r.Snapshot().Entry(held.URI).Body(), held.Body)
}
