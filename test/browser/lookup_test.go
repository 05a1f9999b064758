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
	"endorsed/internal/web/status"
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
	b.is("[document.activeElement.rel, document.activeElement.ariaDisabled]", "next,true")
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
	b.shows("#endorsers", "moss.example60 endorsers")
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
	b := newTab(t)
	address, slow := slowly(t, "subject=slow.example")
	b.open(address)
	b.shows("#count", "2 endorsers")
	b.enter("[name=subject]", "slow.example\n")
	slow.begun(t)
	b.enter("[name=subject]", "moss.example\n")
	b.shows("#endorsers", "moss.example1 endorser")
	slow.end()
	b.is(`performance.getEntriesByType("resource").some(({name}) => name.includes("slow.example"))`, "true")
	eval[bool](b, `fetch("health").then(() => true)`) // time for the page to take the late answer in
	testkit.Equal(t, "the subject", b.texts("#endorsers .result bdi"), []string{"moss.example"})
}

func TestCopyGivesTheSubjectThatIsBeingLookedUp(t *testing.T) {
	b := newTab(t)
	address, slow := slowly(t, "subject=moss.example")
	b.open(address)
	b.shows("#count", "2 endorsers")
	b.enter("[name=subject]", "moss.example\n")
	slow.begun(t)

	want := fmt.Sprintf("[![Endorsements](%s/endorsements/badge.svg?subject=moss.example)](%[1]s/?subject=moss.example)", address)
	testkit.Equal(t, "the Markdown", b.copied("#copy"), want)
	testkit.Equal(t, "the result", b.texts("#endorsers .result, #endorsers li"), []string{"moss.exampleLooking up…"})
	slow.end()
	b.shows("#endorsers", "moss.example1 endorser")
	b.is("document.activeElement.id", "copy")
	b.isSound()
}

func TestALateAnswerLeavesWhatWasTypedMeanwhile(t *testing.T) {
	for name, c := range map[string]struct{ page, slow, submit, field, panel, answer string }{
		"a subject":         {"/", "top?limit", "moss.example", "subject", "#endorsers", "moss.example1 endorser"},
		"a viewer":          {"/", "tool-shed", "did:web:tool-shed.example", "viewer", "#closure", "Tool Shed reaches"},
		"the first subject": {"/", "top?limit", "", "subject", "#endorsers", "2 endorsers"},
		"the first viewer":  {"/", "awards:", "", "viewer", "#closure", "River Trust reaches"},
		"the first report":  {"/?subject=moss.example", "/status", "", "subject", "#endorsers", "1 endorser"},
	} {
		t.Run(name, func(t *testing.T) {
			b, field := newTab(t), "[name="+c.field+"]"
			address, slow := slowly(t, c.slow)
			slow.suspended.Store(c.submit != "")
			b.open(address + c.page)
			if c.submit != "" {
				b.showsTheExample()
				slow.suspended.Store(false)
				b.enter(field, c.submit+"\n")
			}
			slow.begun(t)
			b.enter(field, "half-writ")
			slow.end()
			b.shows(c.panel, c.answer)
			b.typeOn("ten")
			b.is(fmt.Sprintf("document.querySelector(%q).value", field), "half-written")
		})
	}
}

func TestASlowLookupDoesNotHoldUpTheReport(t *testing.T) {
	b, slow := newTab(t), newDelay("endorsementClosure")
	d, stream := serveLive(t, badge(simnet.DID(1)), award(simnet.DID(1), simnet.DID(2)))
	b.open(behind(t, d, slow.hook))
	defer slow.end()
	slow.begun(t)
	stream.Append([]byte("{"))
	await(t, d, func(r status.Report) bool { return len(r.Skipped) > 0 })
	b.refresh()
	b.shows("#skipped", "malformed_frame")
	b.is("closure.ariaBusy", "true")
}

func TestAResultComesIntoViewAndNamesTheTab(t *testing.T) {
	const focusedPanel = "document.activeElement.id"
	b, d := newTab(t), serveExample(t)
	b.device(phone, "light")
	b.open(d.URL + "/?subject=fern.example")
	b.showsTheExample()
	b.sees("#count")
	b.sees(".account")
	b.is("document.title", "fern.example: 2 endorsers · endorsed")
	b.is(focusedPanel, "endorsers")

	b.click(".account")
	b.is("document.title", "Example River Trust reaches 3 accounts · endorsed")
	b.sees("#closure .viewer")
	b.is(focusedPanel, "closure")
	b.typeOn("\t\r") // the first of its list
	b.is("document.title", "Example Seed Library reaches 2 accounts · endorsed")
	b.sees("#closure .viewer")
	b.is(focusedPanel, "closure")

	b.open(eval[string](b, "location.href + '&'"))
	b.shows("#endorsers", "2 endorsers")
	b.shows("#closure", "Example Seed Library reaches")
	b.sees("#closure .viewer")
	b.open(d.URL)
	b.showsTheExample()
	b.is("[document.title, scrollY]", "endorsed,0")
	b.isSound()
}

func TestALateResultDoesNotPullBackAReaderWhoMovedOn(t *testing.T) {
	b := newTab(t)
	address, slow := slowly(t, "subject=moss.example")
	b.device(phone, "light")
	b.open(address + "/?subject=moss.example")
	slow.begun(t)
	b.shows("#closure", "reaches")
	b.click("#state")
	slow.end()
	b.shows("#endorsers", "1 endorser")
	b.sees("#state")
}

func TestBackAndForwardRestoreALookup(t *testing.T) {
	b := newTab(t)
	b.open(serveExample(t).URL)
	showsSubject := func(subject string) {
		t.Helper()
		b.shows("#endorsers:not([aria-busy=true]) .result", subject)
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

func TestEveryNameOfASmallClosureCanBeRead(t *testing.T) {
	viewer := simnet.DID(99)
	name := func(i int) string { return fmt.Sprint("The Upper Valley Association of Seed and Soil Stewards ", i) }
	frames := [][]byte{badge(viewer), named(viewer, "Root")}
	var want []string
	for i := range 21 {
		endorser, by := viewer, "Root"
		if i >= 7 {
			endorser, by = simnet.DID(i-7), name(i-7)
		}
		frames = append(frames, badge(simnet.DID(i)), named(simnet.DID(i), name(i)), award(endorser, simnet.DID(i)), endorse(simnet.DID(i), "fern.example"))
		want = append(want, fmt.Sprintf("%sdegree %d, endorsed by %s", name(i), i/7+1, by))
	}
	b := newTab(t)
	b.device(phone, "light")
	b.open(serveFrames(t, frames...).URL + "/?viewer=" + viewer)
	b.shows("#closure", "Root reaches 21 accounts")
	b.shows("#endorsers", name(20))
	testkit.Equal(t, "accounts", b.texts(".reached"), want)
	b.is(`[...document.querySelectorAll(".lookup .list, .lookup .list *")].filter((e) => e.scrollWidth > e.clientWidth).length`, "0")

	b.typeOn(strings.Repeat("\t", 2*21)) // each account, and then its endorser
	b.is("document.activeElement.textContent", name(13))
	b.sees(":focus")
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
