package node_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
	"endorsed/internal/testing/promised"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/testing/world"
)

// fixedCost is that of any commit: the script, its read of the head, and its writes of the rows and the log.
const fixedCost = 4

// A till counts the commands of one commit at a time.
type till struct {
	*world.World
	queued []record.Change
}

func newTill(t *testing.T) *till {
	w := &till{World: world.NewWorld(t, 0)}
	w.MustCommit(record.Raise(record.Led, 1), record.Raise(record.Named(world.Labelers[0]), 1), record.Raise(record.Named(world.Labelers[1]), 1))
	w.Put(world.Alder, world.Follow, "k", world.Object{"subject": world.Birch})
	commands, _ := w.commit()
	testkit.Equal(t, "the further commands of a record that is in no key", commands, 0)
	return w
}

// billed leaves out the follower's reads of the log, which wait for no commit.
func (w *till) billed() int { return w.Billed() - w.Redis.Calls("xread") }

// commit stores all that is pending, and returns the commands beyond the fixed ones and the keys that changed.
func (w *till) commit() (commands int, changed []string) {
	before, err := w.Redis.PublicKeys()
	testkit.Must(w.T, err)
	commands = -w.billed()
	w.MustCommit(append(w.Unfed(), w.queued...)...)
	commands, w.queued = commands+w.billed(), nil
	after, err := w.Redis.PublicKeys()
	testkit.Must(w.T, err)
	return commands - fixedCost, promised.Changed(before, after)
}

func (w *till) event(did, rkey string, age time.Duration) *world.Doc {
	return w.Put(did, world.Activity, rkey, world.Object{"createdAt": world.Stamp(world.Start.Add(-age))})
}

func (w *till) fill(did string) {
	for n := range promised.FeedLength + 5 {
		w.event(did, fmt.Sprint(n), time.Hour+time.Duration(n)*time.Second)
	}
}

func (w *till) label(labeler int, subject string, neg bool) {
	w.queued = append(w.queued, record.Label{Src: world.Labelers[labeler], URI: subject, Val: "standard", Neg: neg, At: w.Tick()})
}

func (w *till) identify(did string, handle syntax.Handle) {
	before, _ := w.Actor(syntax.DID(did))
	w.queued = append(w.queued, record.Resynced{Before: before, Identity: &record.Identity{Handle: handle, PDS: "https://pds.test"}})
}

func TestALoneWriteCostsAtMostTwoCommandsForItsFeedActorLabelAndByKeys(t *testing.T) {
	w := newTill(t)
	a, b, full := world.Alder, world.Birch, world.Cedar
	type object = world.Object
	w.fill(full)
	definition := w.Put(b, world.Definition, "k", nil)
	w.commit()
	endorse := func(rkey, subject string) func() {
		return func() { w.Put(a, world.Fund, rkey, object{"subject": subject}) }
	}
	put := func(did, nsid, rkey string, fields object) func() { return func() { w.Put(did, nsid, rkey, fields) } }
	remove := func(did, nsid, rkey string) func() { return func() { w.Remove(world.URIOf(did, nsid, rkey)) } }
	for _, c := range []struct {
		name  string
		write func()
		keys  int // that it changes
		sets  int // what it would cost if there were only the sets of endorsers, with the write that must come before a removal
	}{
		{"an endorsement", endorse("k", "fern.example"), 2, 1},
		{"the same subject again", endorse("twin", "https://fern.example"), 0, 0},
		{"the delete of that", remove(a, world.Fund, "twin"), 0, 0},
		{"an edited endorsement", endorse("k", "moss.example"), 3, 2},
		{"a deleted endorsement", remove(a, world.Fund, "k"), 2, 2},
		{"an event", put(a, world.Activity, "k", nil), 1, 0},
		{"an edit that keeps its time", put(a, world.Activity, "k", object{"title": "Edited"}), 0, 0},
		{"an edit of its time", func() { w.event(a, "k", time.Second) }, 1, 0},
		{"a fold", func() {
			cert := w.Docs[world.URIOf(a, world.Activity, "k")]
			w.Put(a, world.Project, "k", object{"items": []object{{"itemIdentifier": object{"uri": cert.URI, "cid": cert.CID}}}})
		}, 1, 0},
		{"a fold that comes undone", remove(a, world.Project, "k"), 1, 0},
		{"a deleted event", remove(a, world.Activity, "k"), 1, 0},
		{"an event in a full feed", put(full, world.Activity, "k", nil), 1, 0},
		{"a refill", remove(full, world.Activity, "k"), 1, 0},
		{"an event too old for a full feed", func() { w.event(full, "old", 48*time.Hour) }, 0, 0},
		{"an award", put(a, world.Award, "k", object{"badge": world.Ref(definition.URI), "subject": object{"did": b}}), 1, 0},
		{"an acceptance", put(b, world.Response, "k", object{"badgeAward": world.Ref(world.URIOf(a, world.Award, "k"))}), 0, 0},
		{"a rejection", put(b, world.Response, "k", object{"badgeAward": world.Ref(world.URIOf(a, world.Award, "k")), "response": "rejected"}), 1, 0},
		{"a profile", put(a, world.Bluesky, "self", object{"displayName": "Alder", "description": "A tree"}), 1, 0},
		{"a profile that another hides", put(a, world.Profile, "self", object{"displayName": "Alnus"}), 0, 0},
		{"a profile that changes one field and loses one", put(a, world.Bluesky, "self", object{"displayName": "Elder"}), 1, 0},
		{"a deleted profile", remove(a, world.Bluesky, "self"), 1, 0},
		{"a handle", func() { w.identify(a, "tree.test") }, 1, 0},
		{"a handle that moves", func() { w.identify(b, "tree.test") }, 2, 0},
		{"a lost handle", func() { w.identify(b, "") }, 1, 0},
		{"a label", func() { w.label(0, a, false) }, 1, 0},
		{"the same from another labeler", func() { w.label(1, a, false) }, 0, 0},
		{"the first negation", func() { w.label(0, a, true) }, 0, 0},
		{"the last negation", func() { w.label(1, a, true) }, 1, 0},
	} {
		c.write()
		commands, changed := w.commit()
		if most := c.sets + 2*min(c.keys, 1); commands > most || len(changed) != c.keys {
			t.Errorf("%s cost %d commands for the keys %q, want at most %d for %d", c.name, commands, changed, most, c.keys)
		}
	}
}

func TestABurstCostsACommandForEachKeyThatItChanges(t *testing.T) {
	const accounts = 8
	w := newTill(t)
	for n := range accounts {
		w.fill(simnet.DID(n))
	}
	w.commit()
	for _, c := range []struct {
		name  string
		write func(did string)
		keys  int // for each account
		spare int
	}{
		{"new records", func(did string) {
			for n := range 5 {
				w.Put(did, world.Fund, fmt.Sprint(n), world.Object{"subject": fmt.Sprintf("site%d.example", n)})
				w.Put(did, world.Bluesky, "self", world.Object{"displayName": fmt.Sprint("Name ", n), "description": "A tree"})
				w.label(0, w.event(simnet.DID(accounts), did[len(did)-1:]+fmt.Sprint(n), time.Minute).URI, false)
			}
		}, 2, 0},
		// One delete clears all the keys that both gain and lose, and one write must come before it.
		{"events in full feeds", func(did string) {
			w.event(did, "a", time.Second)
			w.event(did, "b", time.Second)
		}, 1, 2},
		{"profiles that gain and lose", func(did string) { w.Put(did, world.Bluesky, "self", world.Object{"displayName": "Other"}) }, 1, 2},
		{"writes that undo each other", func(did string) { w.Remove(w.event(did, "c", 0).URI) }, 0, 0},
		{"accounts that leave", func(did string) { w.SetStatus(did, "deactivated") }, 3, 1},
		{"accounts that return", func(did string) { w.SetStatus(did, "") }, 3, 0},
	} {
		for n := range accounts {
			c.write(simnet.DID(n))
		}
		commands, changed := w.commit()
		if commands > len(changed)+c.spare || len(changed) < accounts*c.keys || c.keys == 0 && len(changed) > 0 {
			t.Errorf("%s cost %d commands for %d keys", c.name, commands, len(changed))
		}
	}
}

func TestABurstCostsOneCommandForASetThatGainsAndLoses(t *testing.T) {
	const accounts = 20
	w := newTill(t)
	for _, subject := range []string{"fern.example", "moss.example"} {
		for n := range accounts {
			w.Put(simnet.DID(n), world.Fund, "k", world.Object{"subject": subject})
		}
		if commands, changed := w.commit(); commands > len(changed)+2 {
			t.Errorf("%d endorsements of %s cost %d commands for %d keys", accounts, subject, commands, len(changed))
		}
	}
}

func TestAnAccountLeavesItsOwnKeysWithOneCommandAndReturnsWithOneForEach(t *testing.T) {
	w := newTill(t)
	w.Put(world.Alder, world.Fund, "k", world.Object{"subject": "fern.example"})
	w.Put(world.Alder, world.Bluesky, "self", world.Object{"displayName": "Alder"})
	w.event(world.Alder, "k", 0)
	w.commit()
	for _, c := range []struct {
		status string
		most   int
	}{{"deactivated", 3}, {"", 4}} { // with its subject's set, and the write ahead of a delete
		w.SetStatus(world.Alder, c.status)
		if commands, changed := w.commit(); commands > c.most {
			t.Errorf("the status %q cost %d commands for the keys %q, want at most %d", c.status, commands, changed, c.most)
		}
	}
}
