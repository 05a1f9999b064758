package browser_test

import (
	"fmt"
	"html"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

func TestTheCountAndTheChipsStayCurrent(t *testing.T) {
	b := newTab(t)
	d, stream := serveLive(t, endorse(simnet.DID(1), "fern.example"))
	b.open(d.URL)
	b.shows("#count", "1 endorser")
	b.click("#markdown")

	stream.Append(endorse(simnet.DID(2), "fern.example"), endorse(simnet.DID(2), "moss.example"))
	b.shows("#count", "2 endorsers")
	b.shows("#top", "fern.example2", "moss.example1")
	b.shows("#endorsers", simnet.DID(2))
	b.is(`document.querySelector(".badge img").currentSrc.endsWith("=2")`, "true")
	b.is("document.activeElement.id", "markdown")
	b.isSound()
}

func TestTheBadgesMarkdownSuitsAnySubject(t *testing.T) {
	const subject = `did:x:a) ![b](c "d" <e> \&amp;+#%41é`
	b, d := newTab(t), serveFrames(t, endorse(simnet.DID(1), subject))
	b.open(d.URL + "/?viewer=did:web:other.example")
	b.shows("#count", "1 endorser")

	markdown := b.copied("#copy")
	links := regexp.MustCompile(`^\[!\[Endorsements]\(([\w:/.?=%+-]+)\)]\(([\w:/.?=%+-]+)\)$`).FindStringSubmatch(markdown)
	if links == nil {
		t.Fatalf("the Markdown is %s", markdown)
	}
	testkit.Equal(t, "the link", links[2], d.URL+"/?subject="+url.QueryEscape(subject))
	response, err := http.Get(links[1])
	testkit.Must(t, err)
	defer response.Body.Close()
	image, err := io.ReadAll(response.Body)
	if err != nil || !strings.Contains(html.UnescapeString(string(image)), subject+": endorsed by 1") {
		t.Errorf("the image is %s (%v)", image, err)
	}
}

func TestEveryEndorserIsOnAPage(t *testing.T) {
	var frames [][]byte
	var want, got []string
	for i := range 120 {
		frames = append(frames, named(simnet.DID(i), fmt.Sprint("Grower ", i)), endorse(simnet.DID(i), "fern.example"))
		want = append(want, fmt.Sprint("Grower ", i))
	}
	b := newTab(t)
	b.device(375, "light")
	b.open(serveFrames(t, frames...).URL)
	b.shows("#count", "120 endorsers")
	for page := 1; page <= 3; page++ {
		if page > 1 {
			b.press("#endorsers [rel=next]")
		}
		b.shows("#endorsers", fmt.Sprintf("Page %d of 3", page))
		got = append(got, b.texts(".account bdi:first-child")...)
	}
	testkit.Equal(t, "endorsers", got, want)
	b.reload()
	b.shows("#endorsers", "Page 3 of 3", "Grower 119")
	b.click("#endorsers [rel=prev]")
	b.shows("#endorsers", "Page 2 of 3", "Grower 50", "Grower 99")
	b.isSound()
}

// openCrowd shows two subjects with two pages of endorsers each.
func openCrowd(t *testing.T) *tab {
	var frames [][]byte
	for i := range 60 {
		frames = append(frames, endorse(simnet.DID(i), "fern.example"), endorse(simnet.DID(i), "moss.example"))
	}
	b := newTab(t)
	b.device(1280, "light")
	b.open(serveFrames(t, frames...).URL + "/?subject=fern.example")
	b.shows("#endorsers", "Page 1 of 2")
	return b
}

const endorserList = `document.querySelector("#endorsers .list")`

func TestAListKeepsItsPlaceUntilItIsAnother(t *testing.T) {
	b := openCrowd(t)
	b.press("#endorsers li:last-child a")
	b.shows("#closure", simnet.DID(49)+" reaches")
	b.is(endorserList+".scrollTop > 0", "true")
	b.enter("[name=subject]", "moss.example\n")
	b.shows("#endorsers .result", "moss.example")
	b.is(endorserList+".scrollTop", "0")
}

func TestALongListShowsADozenAndItsPagerIsOneTabAway(t *testing.T) {
	b := openCrowd(t)
	if rows := eval[float64](b, endorserList+".clientHeight / "+endorserList+".firstChild.offsetHeight"); rows < 12 {
		t.Errorf("%.1f rows are in view", rows)
	}
	b.do(chromedp.Focus(chromedp.CSS("#copy")), chromedp.KeyEvent("\t"))
	b.is("document.activeElement.rel", "next")
}

func TestASlowAnswerDoesNotReplaceALaterOne(t *testing.T) {
	asked, answer := make(chan bool, 16), make(chan bool)
	defer close(answer)
	b := newTab(t)
	b.open(behind(t, serveExample(t, "ENDORSED_APPS=atfund"), func(_ http.ResponseWriter, r *http.Request) bool {
		if r.URL.Query().Get("subject") == "slow.example" {
			asked <- true
			<-answer
		}
		return false
	}))
	b.shows("#count", "2 endorsers")
	b.enter("[name=subject]", "slow.example\n")
	<-asked
	b.enter("[name=subject]", "moss.example\n")
	b.shows("#endorsers .result", "moss.example")
	answer <- true
	b.is(`performance.getEntriesByType("resource").some(({name}) => name.includes("slow.example"))`, "true")
	eval[bool](b, `fetch("health").then(() => true)`) // time for the page to take the late answer in
	testkit.Equal(t, "the subject", b.texts("#endorsers .result bdi"), []string{"moss.example"})
}

func TestBackAndForwardRestoreALookup(t *testing.T) {
	b := newTab(t)
	b.open(serveExample(t).URL)
	showsSubject := func(subject string) {
		t.Helper()
		b.shows("#endorsers .result", subject)
		b.is(`document.querySelector("[name=subject]").value`, subject)
	}
	showsSubject("fern.example")
	b.enter("[name=subject]", "moss.example\n")
	showsSubject("moss.example")
	b.enter("[name=subject]", "reed.example\n")
	showsSubject("reed.example")
	b.enter("[name=viewer]", "did:web:tool-shed.example\n")
	b.shows("#closure", "Example Tool Shed reaches")

	b.travel(-1)
	b.shows("#closure", "Example River Trust reaches")
	b.travel(-1)
	showsSubject("moss.example")
	b.travel(-1)
	showsSubject("fern.example")
	b.travel(1)
	showsSubject("moss.example")
	b.reload()
	showsSubject("moss.example")
	b.isSound()
}

func TestEveryAccountOfAClosureIsListedWithItsEndorsers(t *testing.T) {
	// Each account of a degree is endorsed by two of the degree before.
	const perDegree = 40
	viewer := simnet.DID(999)
	frames := [][]byte{badge(viewer), named(viewer, "Root")}
	var want, got []string
	for i := range 3 * perDegree {
		did, degree := simnet.DID(i), i/perDegree+1
		frames = append(frames, badge(did), named(did, fmt.Sprint("Grower ", i)))
		if degree == 1 {
			frames = append(frames, award(viewer, did))
			want = append(want, fmt.Sprintf("Grower %ddegree 1, endorsed by Root", i))
			continue
		}
		first := (i - perDegree) &^ 1
		frames = append(frames, award(simnet.DID(first), did), award(simnet.DID(first+1), did))
		want = append(want, fmt.Sprintf("Grower %ddegree %d, endorsed by Grower %d, Grower %d", i, degree, first, first+1))
	}
	b := newTab(t)
	b.device(375, "light")
	b.open(serveFrames(t, frames...).URL + "/?viewer=" + viewer)
	b.shows("#closure", "Root reaches 120 accounts", "7 of 40 at degree 3")
	for page := 1; page <= 3; page++ {
		if page > 1 {
			b.press("#closure [rel=next]")
		}
		b.shows("#closure", fmt.Sprintf("Page %d of 3", page))
		got = append(got, b.texts(".reached")...)
	}
	testkit.Equal(t, "accounts", got, want)

	b.enter("#find", "grower 119")
	b.shows("#found", "1 account found")
	b.reload()
	b.shows("#found", "1 account found")
	b.is("document.getElementById('find').value", "grower 119")
	drawn := slices.Sorted(slices.Values(b.texts(".node")))
	testkit.Equal(t, "the paths to it", drawn, []string{"Grower 119", "Grower 38", "Grower 39", "Grower 78", "Grower 79"})
	b.click(".reached .quiet a")
	b.shows("#closure", "Grower 78 reaches 2 accounts")
	b.isSound()
}

func TestAClosureSaysWhereTheDaemonCutIt(t *testing.T) {
	viewer, popular := simnet.DID(9999), simnet.DID(5000)
	frames := [][]byte{badge(viewer), named(popular, "Popular")}
	for i := range 2999 {
		frames = append(frames, award(viewer, simnet.DID(i)))
	}
	for i := range 70 {
		frames = append(frames, badge(simnet.DID(i)), award(simnet.DID(i), popular), award(simnet.DID(i), simnet.DID(6000)))
	}
	b := newTab(t)
	b.open(serveFrames(t, frames...).URL + "/?page=60&viewer=" + viewer)
	b.shows("#closure", "reaches over 3,000 accounts", "Only the nearest are listed", "Page 60 of 60")
	b.shows(".reached:last-child", "Populardegree 2", simnet.DID(63)+" and perhaps more")
	b.isSound()
}
