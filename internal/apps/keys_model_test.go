package apps_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"endorsed/api"
	"endorsed/internal/network"
	"endorsed/internal/node"
	"endorsed/internal/record"
	"endorsed/internal/testing/apitest"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/promised"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
	. "endorsed/internal/testing/world"
)

// A keyWorld compares Redis with the API after each step. Its nodes run no audit, which would repair what a commit got wrong.
type keyWorld struct {
	*World
	second   *nodetest.Node // another writer
	served   *nodetest.Node
	url      string
	shutDown func()

	queued   []record.Change // what no frame can say
	subjects []string
	keys     promised.Keys // as of the last comparison
	saw      map[string]bool
}

func newKeyWorld(t *testing.T, seed uint64, saw map[string]bool) *keyWorld {
	w := &keyWorld{World: NewWorld(t, seed), saw: saw, shutDown: func() {}}
	for n := range Accounts {
		w.subjects = append(w.subjects, simnet.DID(n))
	}
	config := w.Config
	config.Role, config.CacheDir = node.Leader, t.TempDir() // which names the labelers
	w.second = nodetest.Join(t, w.Redis, config)
	testkit.Must(t, w.CatchUp(t.Context()))
	return w
}

// serve follows the world's node across its restarts.
func (w *keyWorld) serve() {
	if w.served == w.Node {
		return
	}
	w.shutDown()
	w.served = w.Node
	w.url, w.shutDown = apitest.Listen(w.T, api.Config{Node: w.Node.Node, Apps: nodetest.Apps(), Network: network.New(network.Config{})})
}

func (w *keyWorld) read() (promised.Keys, error) {
	w.serve()
	testkit.Must(w.T, w.CatchUp(w.T.Context()))
	want, err := promised.By(w.url, w.subjects, promised.Kinds...)
	testkit.Must(w.T, err)
	stored, err := w.Redis.PublicKeys()
	testkit.Must(w.T, err)
	return want, promised.Compare(stored, want)
}

// compare also notes which kinds of key the step has changed.
func (w *keyWorld) compare(step string) {
	w.T.Helper()
	keys, err := w.read()
	if err != nil {
		w.T.Fatalf("after %s: %v", step, err)
	}
	for _, key := range promised.Changed(w.keys, keys) {
		kind, _, _ := strings.Cut(key, ":")
		w.saw[step+": "+kind] = true
		if kind == "feed" {
			w.noteFeed(w.keys[key], keys[key])
		}
	}
	w.keys = keys
}

func (w *keyWorld) noteFeed(before, after map[string]string) {
	for member := range after {
		kind, uri, _ := strings.Cut(member, " ")
		w.saw[kind] = true
		if before["collection.create "+uri] != "" && kind == folded {
			w.saw["a fold that forms"] = true
		}
		if before[folded+" "+uri] != "" && kind != folded {
			w.saw["a fold that comes undone"] = true
		}
	}
	if len(before) < promised.FeedLength || len(after) < promised.FeedLength {
		return
	}
	oldest := slices.Min(slices.Collect(maps.Values(after)))
	for member, score := range promised.Beyond(after, before) {
		if _, uri, _ := strings.Cut(member, " "); score == oldest && w.isOfBacklog(uri) {
			w.saw["a refill"] = true
		}
	}
	for member, score := range promised.Beyond(before, after) {
		if _, uri, _ := strings.Cut(member, " "); score == oldest && w.isOfBacklog(uri) && w.Visible(uri) != nil {
			w.saw["a tie at the boundary"] = true
		}
	}
}

// commit stores all that is pending in one commit, by either writer.
func (w *keyWorld) commit() {
	Pick(w.World, w.Node, w.Node, w.second).MustCommit(w.pending()...)
}

func (w *keyWorld) pending() []record.Change {
	changes := append(w.Unfed(), w.queued...)
	w.queued = nil
	return changes
}

// race has both writers store a half at once.
func (w *keyWorld) race() {
	changes, ended := w.pending(), make(chan error)
	go func() { ended <- w.second.Commit(w.T.Context(), changes[:len(changes)/2]...) }()
	w.MustCommit(changes[len(changes)/2:]...)
	testkit.Must(w.T, <-ended)
}

// pass moves the clock, and follows the labels until the keys show that.
func (w *keyWorld) pass(d time.Duration) {
	// Without one expiry that is sure to show, the keys could agree before the review has begun.
	w.label(record.Label{URI: Alder, Val: "brief", Exp: w.Time().Add(d).UnixMicro()})
	w.commit()
	w.compare("a label")
	w.Pass(d)
	ctx, stop := context.WithCancel(w.T.Context())
	ended := make(chan error)
	go func() { ended <- w.ReviewLabels(ctx) }()
	testkit.Eventually(w.T, func() error {
		_, err := w.read()
		return err
	})
	stop()
	testkit.Must(w.T, <-ended)
	w.keys["label:brief"] = nil // it must not count as seen
	w.compare("an expiry")
}

func (w *keyWorld) run() {
	w.populate()
	w.commit()
	w.compare("the first commit")
	for round := range Upsets {
		for _, i := range w.Random.Perm(len(stories)) {
			stories[i](w, func(step string) {
				w.commit()
				w.compare(step)
			})
		}
		for _, batch := range []struct {
			name  string
			store func()
		}{{"a large batch", w.commit}, {"two writers", w.race}, {"a restart", w.Upset}} {
			for range 1 + w.Random.IntN(12) {
				Pick(w.World, stories...)(w, func(string) {})
			}
			w.churn(60)
			w.Shuffle()
			batch.store()
			w.compare(batch.name)
		}
		w.commit() // what Upset has left
		w.compare("the rest")
		w.pass(time.Minute)
		if round%2 == 1 {
			w.pass(record.Retention + time.Hour)
			testkit.Must(w.T, w.Sweep(w.T.Context()))
			w.compare("a sweep")
		}
	}
}

func TestThePublicKeysEqualTheAnswersAfterEveryStep(t *testing.T) {
	saw := map[string]bool{}
	for seed := range uint64(2) {
		if !t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { newKeyWorld(t, seed, saw).run() }) {
			return
		}
	}
	wanted := []string{
		"a refill", "a tie at the boundary", "a fold that forms", "a fold that comes undone",
		"a feed that fills: feed", "a feed that shrinks: feed", "an erased feed: feed",
		"cert.create", "evaluation.create", "measurement.create", "hyperboard.create", "update.create", "endorsement.award",
	}
	for kinds, steps := range map[string][]string{
		"feed":               {"a rejection", "a rejection's end", "an edited definition", "a hidden subject", "a subject taken down", "a deleted subject", "a subject's return"},
		"actor":              {"a Bluesky profile", "a Certified profile", "a deleted profile", "a handle", "a handle that moves", "a lost handle"},
		"label":              {"a label", "the last negation", "an expiry", "an edit past a pin", "an edit back to a pin", "a delete under a pin", "a sweep"},
		"dids by":            {"an endorsement", "an endorsement's end"},
		"dids by feed actor": {"a hidden account", "a blocked account", "a return"},
		strings.Join(promised.Kinds, " "): {
			"an account's takedown", "a record's takedown", "a takedown's end", "a large batch", "two writers",
		},
	} {
		for kind := range strings.FieldsSeq(kinds) {
			for _, step := range steps {
				wanted = append(wanted, step+": "+kind)
			}
		}
	}
	if missed := slices.DeleteFunc(append(wanted, "a label that another labeler upholds"), func(what string) bool { return saw[what] }); len(missed) > 0 {
		t.Errorf("a weak test: it never saw %q", missed)
	}
}
