package api_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/api"
	"endorsed/internal/record"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

func TestTheLogKeepsOnlyWhatARemovalPointedAt(t *testing.T) {
	r := newRig(t, api.Config{})
	kept := fmt.Sprintf(`"collection":%s,"removedLink":%s,"removedAt":"2026-01-01T00:00:00Z"`, refTo(didB, collections, "shelf"), refTo(didA, links, "link"))
	removal := `{"why":"a secret",` + kept + `}`
	r.Feed(simnet.Create(second(1), didB, removals, "stored", removal))
	l := r.listen("", "")
	r.Feed(simnet.Delete(second(2), didB, removals, "stored"), simnet.Create(second(3), didB, removals, "brief", removal), simnet.Delete(second(4), didB, removals, "brief"))
	want := `{"$type":"` + removals + `",` + kept + `}`
	testkit.Equal(t, "removed", l.hears("delete stored author").data.Get("removed").Raw, want)
	testkit.Equal(t, "removed", l.hears("create brief", "delete brief author").data.Get("removed").Raw, want)
	if log := fmt.Sprint(r.Redis.XRange(t.Context(), "endorse:db:log", "-", "+").Val()); strings.Contains(log, "secret") || !strings.Contains(log, "removedLink") {
		t.Errorf("the log has %s", log)
	}
}

func TestThePastOfAnAccountThatIsGoneHasNoSubjectAndNoRemains(t *testing.T) {
	for name, lose := range map[string]func(*rig){
		"taken down":  func(r *rig) { r.Feed(simnet.Account(second(9), didA, "takendown")) },
		"deactivated": func(r *rig) { r.Feed(simnet.Account(second(9), didA, "deactivated")) },
		"blocked":     func(r *rig) { r.MustCommit(record.Block{DID: syntax.DID(didA), Blocked: true}) },
		"erased":      func(r *rig) { r.Feed(simnet.Account(second(9), didA, "deleted")) },
		"erased, and back": func(r *rig) {
			r.Feed(simnet.Account(second(8), didA, "deleted"))
			r.Feed(simnet.Account(second(9), didA, ""))
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, api.Config{})
			r.Feed(endorsing(1, didA, "fern.example"), endorsing(2, didA, "fern.example"), simnet.Delete(second(3), didA, endorsements, "k1"))
			lose(r)
			r.Feed(endorsing(10, didB, "moss.example"))
			for _, query := range []string{"after=0-0", "after=0-0&records=true"} {
				deletes := 0
				for l := r.listen(query, ""); l.next() != "create k10"; {
					if strings.Contains(l.data.Raw, "fern.example") || l.data.Get("removed").Exists() {
						t.Errorf("%s gives %s", query, l.data)
					}
					if l.data.Get("cause").Exists() {
						deletes++
					}
				}
				testkit.Equal(t, "deletes", deletes, 2)
			}
		})
	}
}

func TestEveryKindOfReaderHearsOfAHiddenAccountInOneShape(t *testing.T) {
	r := newRig(t, api.Config{})
	r.Feed(simnet.Create(second(1), didA, cards, "k", titled("one")), simnet.Create(second(2), didA, cards, "gone", cardBody))
	r.Feed(simnet.Delete(second(3), didA, cards, "gone"))
	listeners := []*listener{r.listen("", ""), r.listen("records=true", "")}
	events, typed := r.connect().subscribe("1", `subscription { recordEvents { type cause status } }`), r.connect().subscribe("1", typedEvents)
	for i, status := range []string{"deactivated", "takendown"} {
		r.Feed(simnet.Account(second(4+i), didA, status))
		for _, l := range listeners {
			testkit.Equal(t, "status", l.hears("delete k inactive").data.Get("status").Str, status)
			r.contract().validate("#/components/schemas/Change", l.data.Raw)
		}
		extensions := fmt.Sprintf(`"extensions":{"deleted":%q,"cause":"inactive","status":%q}`, cardURI("k"), status)
		events.gets("1", `{"data":{"recordEvents":{"type":"delete","cause":"inactive","status":%q}},%s}`, status, extensions)
		typed.gets("1", `{"data":{"card":null},%s}`, extensions)
	}
	r.Feed(simnet.Account(second(6), didA, ""))
	for _, l := range listeners {
		l.hears("create k")
	}
	events.gets("1", `{"data":{"recordEvents":{"type":"create","cause":null,"status":null}}}`)
	typed.getsTitle("one")
}

func TestAReaderWhoIsBehindHearsOnlyOfAnAccountsLastAbsence(t *testing.T) {
	r := newRig(t, api.Config{})
	r.Feed(simnet.Create(second(1), didA, cards, "old", cardBody))
	from := r.Changes().Now().String()
	for i, status := range []string{"deactivated", "", "suspended", "", "takendown", ""} {
		r.Feed(simnet.Account(second(2+i), didA, status))
	}
	r.Feed(simnet.Create(second(10), didA, cards, "young", cardBody))
	r.Feed(endorsing(11, didB, "fern.example"))
	for query, creates := range map[string][]string{"": {"create old", "create young", "create young"}, "records=true": {"create old", "create young"}} {
		l := r.listen(query, from).hears("delete old inactive")
		testkit.Equal(t, "status", l.data.Get("status").Str, "takendown")
		l.hears(creates...).hears("create k11")
	}
}

func TestTheFeedAsksAProxyNotToBuffer(t *testing.T) {
	response := newRig(t, api.Config{}).open("GET /changes", "")
	defer response.Body.Close()
	testkit.Equal(t, "X-Accel-Buffering", response.Header.Get("X-Accel-Buffering"), "no")
}
