package certified_test

import (
	"fmt"
	"testing"
	"time"

	"endorsed/internal/app"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/testkit"
	. "endorsed/internal/testing/world"
)

const like = "app.certified.feed.like"

var reef, dunes = URIOf(Alder, Activity, "reef"), URIOf(Alder, Project, "dunes")

func putLike(w *World, did, rkey, subject string) string {
	w.Pass(time.Second)
	return w.Put(did, like, rkey, Object{"subject": Ref(subject)}).URI
}

// checkLikes checks the count and the keys, newest first, of the likes that a filter finds.
func checkLikes(w *World, where, want string) {
	w.T.Helper()
	w.Flush()
	page := ask(w, `{ page: appCertifiedFeedLike(where: {`+where+`}) { totalCount edges { node { rkey } } } }`).Get("page")
	Same(w.T, where, fmt.Sprint(page.Get("totalCount"), page.Get("edges.#.node.rkey").Array()), want)
}

func TestAnAccountLikesARecordOnce(t *testing.T) {
	t.Parallel()
	w := NewWorld(t, 0)
	putLike(w, Birch, "b2", reef)
	first := putLike(w, Birch, "b1", reef) // the key decides, and not the arrival
	w.Put(Birch, like, "b3", Object{"subject": Object{"uri": reef, "cid": w.Docs[first].CID}, "createdAt": Stamp(Start.Add(-time.Hour))})
	putLike(w, Birch, "b4", dunes)
	putLike(w, Cedar, "c1", reef)

	ofReef := fmt.Sprintf(`subject: {eq: %q}`, reef)
	checkLikes(w, ofReef, "2 [c1 b1]")
	checkLikes(w, fmt.Sprintf(`subject: {in: [%q, %q, %[1]q]}`, reef, dunes), "3 [c1 b4 b1]")
	checkLikes(w, fmt.Sprintf(`%s, did: {eq: %q}`, ofReef, Birch), "1 [b1]")
	checkLikes(w, fmt.Sprintf(`subject_: {uri: {eq: %q}}`, reef), "4 [c1 b1 b2 b3]")
	checkLikes(w, fmt.Sprintf(`subject: {eq: %q}`, Alder), "0 []")

	w.Remove(first)
	checkLikes(w, ofReef, "2 [c1 b2]")
	w.SetStatus(Cedar, "deactivated")
	checkLikes(w, ofReef, "1 [b2]")
	w.Reboot()
	checkLikes(w, ofReef, "1 [b2]")
}

func TestABrokenLikeHidesNoOther(t *testing.T) {
	t.Parallel()
	w := NewWorld(t, 0)
	w.Put(Birch, like, "1", Object{"subject": Ref(reef), "createdAt": nil})
	w.Put(Birch, like, "2", Object{"subject": Ref(reef), "via": 7})
	w.Put(Cedar, like, "3", Object{"subject": Ref(dunes), "via": Ref(reef)})
	checkLikes(w, fmt.Sprintf(`subject: {eq: %q}`, reef), "1 [2]")
}

func TestLikesAreFoundUnderALexiconThatDeclaresNoLink(t *testing.T) {
	t.Parallel()
	folder := testkit.Lexicons(t, `{"lexicon":1,"id":"`+like+`","defs":{"main":{"type":"record","record":
		{"type":"object","properties":{"subject":{"type":"unknown"}}}}}}`)
	w := NewWorldOf(t, 0, nodetest.CatalogOf(app.Choice{Lexicons: []string{folder}}))
	putLike(w, Birch, "1", reef)
	checkLikes(w, fmt.Sprintf(`subject: {eq: %q}`, reef), "1 [1]")
}
