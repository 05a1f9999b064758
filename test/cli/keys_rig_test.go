package cli

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/testing/promised"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/simnet/pdsnet"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/web/status"
)

// A keySite has authors with a key of each kind, and a labeler.
type keySite struct {
	*site
	labeler *simnet.Labeler
	authors []*pdsnet.Account
	seq     int64 // of the last label
}

func newKeySite(t *testing.T, authors int) *keySite {
	s := &keySite{site: newSite(t)}
	s.spacing = time.Second // a cursor does not follow events that run minutes ahead of the clock
	s.labeler = declaredLabeler(t, s.Net)
	for n := range authors {
		a := s.author(fmt.Sprint("person", n))
		s.publish(a.Put(endorsements, "own", fmt.Sprintf(`{"subject":"site%d.example"}`, n)))
		s.label(simnet.Label{URI: string(a.DID), Val: "standard"}, simnet.Label{URI: uriOf(a, activities), Val: fmt.Sprint("value", n)})
		s.authors = append(s.authors, a)
	}
	return s
}

func (s *keySite) label(labels ...simnet.Label) { s.seq = s.labeler.Emit(labels...) }

// follow starts a daemon, and waits until it has all events and labels.
func (s *keySite) follow(args ...string) *testkit.Daemon {
	s.t.Helper()
	daemon := s.serve(append(args, "--labeler", s.labeler.DID)...)
	s.heard(daemon)
	return daemon
}

// lead also has it make the store complete, which takes seconds.
func (s *keySite) lead(args ...string) *testkit.Daemon {
	s.t.Helper()
	daemon := s.follow(append(args, "--auto-backfill")...)
	s.awaitComplete()
	return daemon
}

func (s *keySite) heard(d *testkit.Daemon) {
	s.t.Helper()
	s.settle(d)
	s.await(d, func(r status.Report) bool { return r.Labelers[syntax.DID(s.labeler.DID)].Cursor == s.seq })
}

func (s *site) do(command ...any) {
	s.t.Helper()
	testkit.Must(s.t, s.redis.Do(s.t.Context(), command...).Err())
}

func (s *site) isComplete() bool { return s.redis.Exists(s.t.Context(), "endorse:complete").Val() == 1 }

func (s *site) awaitComplete() {
	s.t.Helper()
	testkit.Eventually(s.t, func() error {
		if !s.isComplete() {
			return errors.New("the key complete is absent")
		}
		return nil
	})
}

// awaitRefusal returns once a daemon has tried a command that the test has forbidden.
func (s *site) awaitRefusal(d *testkit.Daemon) {
	s.t.Helper()
	testkit.Eventually(s.t, func() error {
		if !strings.Contains(d.Log(), "waiting; nothing is lost") {
			return errors.New("no commit was refused")
		}
		return nil
	})
}

func (s *site) keys(kinds ...string) promised.Keys {
	s.t.Helper()
	keys, err := s.redis.PublicKeys()
	testkit.Must(s.t, err)
	return promised.Only(keys, kinds...)
}

// compareKeys holds some kinds of key to a daemon's answers, and wants a key of each.
func (s *site) compareKeys(d *testkit.Daemon, kinds ...string) error {
	stored := s.keys(kinds...)
	want, err := promised.By(d.URL, promised.Subjects(s.redis.Keys(s.t.Context(), "endorse:db:row:[al]:*").Val()), kinds...)
	for _, kind := range kinds {
		if err == nil && len(promised.Only(want, kind)) == 0 {
			err = fmt.Errorf("the answers call for no key of the kind %s", kind)
		}
	}
	return errors.Join(err, promised.Compare(stored, want))
}

func (s *site) expectKeys(d *testkit.Daemon, kinds ...string) {
	s.t.Helper()
	testkit.Eventually(s.t, func() error { return s.compareKeys(d, kinds...) })
}
