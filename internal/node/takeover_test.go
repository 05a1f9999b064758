package node_test

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/app"
	"endorsed/internal/ingest"
	"endorsed/internal/node"
	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/testkit"
)

const labeler syntax.DID = "did:web:labels.example"

func leader(choice app.Choice) node.Config {
	return node.Config{Catalog: nodetest.CatalogOf(choice), Role: node.Leader, Labelers: []syntax.DID{labeler}}
}

// completeStore returns the leader of a store that is complete.
func completeStore(t *testing.T, config node.Config) *nodetest.Node {
	n := nodetest.Start(t, config)
	n.Feed(endorse(a, fern), endorse(b, fern))
	n.MustCommit(record.Raise(record.LabelCursor(labeler), 50), record.Raise(record.Named(labeler), n.Now().UnixMicro()))
	readAll(n)
	n.Repair()
	testkit.Equal(t, "the key", hasKey(t, n)(), true)
	return n
}

func TestAChangeOfTheCatalogIsAGap(t *testing.T) {
	type repairs struct{ Gap, Labels, Profiles bool }
	atFund := app.Choice{Apps: []string{"atfund"}}
	for name, c := range map[string]struct {
		before, after app.Choice
		want          repairs
	}{
		"none":          {atFund, atFund, repairs{}},
		"fewer apps":    {app.Choice{}, atFund, repairs{Gap: true}},
		"another app":   {atFund, app.Choice{Apps: []string{"atfund", "semble"}}, repairs{Gap: true, Labels: true}},
		"strangers too": {app.Choice{KnownOnly: []string{"fund.at.endorse"}}, app.Choice{}, repairs{Gap: true, Labels: true}},
		"profiles":      {atFund, app.Choice{}, repairs{Gap: true, Labels: true, Profiles: true}},
	} {
		last := completeStore(t, leader(c.before))
		last.Stop()
		head, _ := last.Head()
		n := nodetest.Join(t, last.Redis, leader(c.after))
		got := repairs{!n.Coverage().Discovered, n.Meta(record.LabelCursor(labeler)) == 0, n.Meta(record.Returned) != 0}
		testkit.Equal(t, name, got, c.want)
		now, _ := n.Head()
		testkit.Equal(t, name+": a commit, and no key", []bool{now != head, !hasKey(t, n)()}, []bool{c.want.Gap, c.want.Gap})
		testkit.Equal(t, name+": the labeler has caught up", n.Coverage().Heard(labeler, time.Now().UnixMicro()), !c.want.Labels)
	}
}

func TestAnOlderDaemonNeverWritesAgain(t *testing.T) {
	atFund := leader(app.Choice{Apps: []string{"atfund"}})
	older := completeStore(t, atFund)
	nodetest.Join(t, older.Redis, leader(app.Choice{})).Stop()
	refused := func() bool { return errors.Is(older.TryFeed(t.Context(), endorse(c, fern)), ingest.ErrSuperseded) }
	testkit.Equal(t, "refused", refused(), true)
	nodetest.Join(t, older.Redis, atFund).Stop() // it has dropped events by now
	testkit.Equal(t, "refused once the catalog is its own again", refused(), true)
	testkit.Equal(t, "public sets", publicSets(t, older)(), sets{fern: {a, b}})
}

func TestADaemonTakesBackAStoreThatReturnsWithAnEarlierCatalog(t *testing.T) {
	last := completeStore(t, leader(app.Choice{Apps: []string{"atfund"}}))
	last.Stop()
	testkit.Must(t, last.Redis.Save(t.Context()).Err())
	n := nodetest.Join(t, last.Redis, leader(app.Choice{}))
	n.Redis.Kill()
	n.Redis.Start()
	await(t, "the catalog after a reload", func() bool {
		return n.Status().Reloads > 0 && n.Status().State == "ok" && n.Meta(record.CatalogID) == n.Index.Catalog.ID
	}, true)
	n.Feed(endorse(c, fern))
}

func TestTheKeyGoesWhenALabelerHasBeenAwayForTenMinutes(t *testing.T) {
	var elapsed atomic.Int64
	config := leader(app.Choice{})
	config.Now = func() time.Time { return time.Now().Add(time.Duration(elapsed.Load())) }
	n := completeStore(t, config)
	for _, away := range []time.Duration{9 * time.Minute, 11 * time.Minute} {
		elapsed.Store(int64(away))
		n.MustCommit()
		testkit.Equal(t, "the key after "+away.String(), hasKey(t, n)(), away < record.Late)
	}
	n.MustCommit(record.Raise(record.Named(labeler), n.Now().UnixMicro()))
	testkit.Equal(t, "the key once it is back", hasKey(t, n)(), true)

	n.MustCommit(record.Raise(record.CursorLag, time.Hour.Microseconds()))
	testkit.Equal(t, "the key while the stream's own host is behind", hasKey(t, n)(), false)
}
