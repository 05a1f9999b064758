package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/google/go-cmp/cmp"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/simnet/pdsnet"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/web/status"
)

const (
	endorsements = "fund.at.graph.endorse"
	cards        = "network.cosmik.card"
	activities   = "org.hypercerts.claim.activity"
	profiles     = "app.bsky.actor.profile"

	endorsementBody = `{"subject":"fern.example"}`
	cardBody        = `{"type":"URL","content":{"url":"https://fern.example"}}`
	activityBody    = `{"title":"Reef","shortDescription":"A claim","createdAt":"2026-01-01T00:00:00Z"}`
)

// A site is one store beside a stand-in network, on which daemons with different apps take turns.
type site struct {
	*pdsnet.Net
	t      *testing.T
	pds    *pdsnet.Server
	redis  *testkit.Redis
	env    []string
	stream *simnet.Jetstream
	last   int64 // the time of the newest event
	// spacing is by default more than a restart rewinds, so that no event comes twice.
	spacing time.Duration
}

func newSite(t *testing.T) *site {
	t.Parallel()
	s := &site{Net: pdsnet.New(t), t: t, redis: testkit.StartRedis(t), stream: simnet.StartJetstream(t), spacing: 10 * time.Second}
	s.pds, s.env = s.NewPDS(), []string{"REDIS_URL=" + s.redis.URL}
	return s
}

func (s *site) serve(args ...string) *testkit.Daemon {
	s.t.Helper()
	return testkit.Serve(s.t, s.env, slices.Concat(s.Flags(), []string{"--jetstream-url", s.stream.URL}, args)...).Ready()
}

// job runs backfill or verify, and checks it as expect does.
func (s *site) job(args []string, code int, texts ...string) {
	s.t.Helper()
	expect(s.t, s.env, append(args, s.Flags()...), code, texts...)
}

func (s *site) tick() int64 {
	s.last = max(s.last+s.spacing.Microseconds(), time.Now().UnixMicro())
	return s.last
}

// publish sends a repo's commits on the stream, with their own revs and CIDs.
func (s *site) publish(commits ...pdsnet.Commit) {
	for _, c := range commits {
		operation := fmt.Sprintf(`"operation":"update","cid":%q,"record":%s`, c.CID, c.Body)
		if c.CID == "" {
			operation = `"operation":"delete"`
		}
		s.stream.Append(fmt.Appendf(nil, `{"did":%q,"time_us":%d,"kind":"commit","commit":{"rev":%q,"collection":%q,"rkey":%q,%s}}`,
			c.DID, s.tick(), c.Rev, c.Collection, c.RKey, operation))
	}
}

// settle waits until a daemon has dealt with all that was sent.
func (s *site) settle(d *testkit.Daemon) {
	s.t.Helper()
	s.stream.Append(simnet.Identity(s.tick(), simnet.DID(99)))
	s.await(d, func(r status.Report) bool { return r.Cursor == s.last })
}

func (s *site) await(d *testkit.Daemon, holds func(status.Report) bool) {
	s.t.Helper()
	testkit.Eventually(s.t, func() error {
		var report status.Report
		if err := d.Get("/status", &report); err != nil || holds(report) {
			return err
		}
		return fmt.Errorf("the daemon says %+v", report)
	})
}

// author makes an account with one record of each app, and publishes them.
func (s *site) author(name string) *pdsnet.Account {
	a := s.NewAccount(s.pds, name+".test")
	s.publish(
		a.Put(endorsements, "k", endorsementBody), a.Put(cards, "k", cardBody), a.Put(activities, "k", activityBody),
		a.Put(profiles, "self", fmt.Sprintf(`{"displayName":%q}`, name)),
	)
	return a
}

// rows counts an account's records and tombstones in Redis.
func (s *site) rows(did syntax.DID) int {
	return len(s.redis.Keys(s.t.Context(), "endorse:db:row:r:at://"+string(did)+"/*").Val())
}

func (s *site) expectEndorsers(want ...*pdsnet.Account) {
	s.t.Helper()
	var dids []string
	for _, a := range want {
		dids = append(dids, string(a.DID))
	}
	slices.Sort(dids)
	testkit.Eventually(s.t, func() error {
		sets, err := s.redis.Sets()
		if diff := cmp.Diff(dids, sets["fern.example"]); diff != "" {
			return fmt.Errorf("the public set (-want +got):\n%s", diff)
		}
		return err
	})
}

func expectTotals(t *testing.T, d *testkit.Daemon, want int, roots ...string) {
	t.Helper()
	for _, root := range roots {
		expectData(t, d, "{ list: "+root+" { totalCount } }", fmt.Sprintf(`{"list":{"totalCount":%d}}`, want))
	}
}

// lexiconFolder defines record types with one string, named text.
func lexiconFolder(t *testing.T, name string, nsids ...string) string {
	dir := filepath.Join(t.TempDir(), name)
	testkit.Must(t, os.Mkdir(dir, 0o700))
	const document = `{"lexicon":1,"id":"NSID","defs":{"main":{"type":"record","record":{"type":"object","properties":{"text":{"type":"string"}}}}}}`
	for _, nsid := range nsids {
		testkit.Must(t, os.WriteFile(filepath.Join(dir, nsid+".json"), []byte(strings.Replace(document, "NSID", nsid, 1)), 0o600))
	}
	return dir
}
