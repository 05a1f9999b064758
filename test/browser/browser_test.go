// Package browser_test drives the pages of the real binary in headless Chromium.
package browser_test

import (
	"context"
	"fmt"
	"iter"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"endorsed/internal/testing/testkit"
)

type tab struct {
	t   *testing.T
	ctx context.Context
	// console returns the errors and warnings since its last call.
	console func() []string
}

// patience bounds one step, and not a test, which may have to build the daemon first.
const patience = 2 * time.Minute

// newTab starts a browser that can reach only loopback.
func newTab(t *testing.T) *tab {
	// A killed Chromium leaves its socket behind. That socket's path would be too long under t.TempDir.
	scratch, err := os.MkdirTemp("", "chromium")
	testkit.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(scratch) }) // its helpers may still be writing
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(chromium(t)), chromedp.DisableGPU, chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true), chromedp.WSURLReadTimeout(patience),
		chromedp.Env("TMPDIR="+scratch),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	allocator, closeBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(allocator)
	t.Cleanup(func() { closeTab(); closeBrowser() })

	b := &tab{t: t, ctx: ctx}
	testkit.Must(t, chromedp.Do(ctx)) // starts the browser, which lives as long as this context
	b.watchConsole()
	return b
}

func chromium(t *testing.T) string {
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	t.Skip("needs chromium on the PATH")
	return ""
}

func (b *tab) watchConsole() {
	const marker = "the console is read up to here"
	next, stop := iter.Pull2(chromedp.Console(b.ctx))
	b.console = func() (complaints []string) {
		eval[bool](b, fmt.Sprintf("console.log(%q), true", marker))
		for {
			message, err, ok := next()
			if err != nil || !ok {
				b.t.Fatalf("the console closed: %v", err)
			}
			if message.Text == marker {
				return complaints
			}
			if message.Type != "debug" {
				complaints = append(complaints, message.String())
			}
		}
	}
	b.t.Cleanup(stop)
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	testkit.Must(b.t, chromedp.Do(ctx, steps...))
}

// eval gives a script's value, or that of its promise.
func eval[T any](b *tab, script string) T {
	b.t.Helper()
	value, err := tryEval[T](b, script)
	if err != nil {
		b.t.Fatalf("%s: %v", script, err)
	}
	return value
}

// tryEval is for polling, during which a link may replace the page under a script.
func tryEval[T any](b *tab, script string) (T, error) {
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	return chromedp.Run(ctx, chromedp.Evaluate[T](script, chromedp.EvalAwaitPromise))
}

const phone, desktop = 390, 1280

// device sets the viewport's width and the colour scheme.
func (b *tab) device(width int64, scheme string) {
	b.t.Helper()
	b.do(chromedp.EmulateViewport(width, 800))
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
	if _, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features}); err != nil {
		b.t.Fatal(err)
	}
}

func (b *tab) open(url string) { b.t.Helper(); b.do(chromedp.Navigate(url)) }

func (b *tab) click(selector string) { b.t.Helper(); b.do(chromedp.Click(chromedp.CSS(selector))) }

// enter types in place of a field's text.
func (b *tab) enter(selector, keys string) {
	b.t.Helper()
	eval[string](b, fmt.Sprintf(`document.querySelector(%q).value = ""`, selector))
	b.do(chromedp.SendKeys(chromedp.CSS(selector), keys))
}

// typeOn types where the focus is.
func (b *tab) typeOn(keys string) { b.t.Helper(); b.do(chromedp.KeyEvent(keys)) }

// paste puts text in place of the first match of old in the query, or of all of it if old is empty.
func (b *tab) paste(old, text string) {
	b.t.Helper()
	eval[bool](b, fmt.Sprintf(`query.focus(), query.setSelectionRange(query.value.indexOf(%q), query.value.indexOf(%[1]q) + (%d || query.value.length)), true`, old, len(old)))
	_, err := chromedp.Call(b.ctx, input.InsertText, input.InsertTextParams{Text: text})
	testkit.Must(b.t, err)
}

// sees waits until the middle of an element is on the screen, and neither scrolled away nor covered.
func (b *tab) sees(selector string) {
	b.t.Helper()
	b.is(fmt.Sprintf(`[document.querySelector(%q)].some((e) => {
		const box = e?.getClientRects()[0];
		return box && e.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2));
	})`, selector), "true")
}

// shows waits until an element is at rest and its text holds each of texts.
func (b *tab) shows(selector string, texts ...string) {
	b.t.Helper()
	testkit.Eventually(b.t, func() error {
		got, err := tryEval[string](b, fmt.Sprintf(`document.querySelector(%q)?.textContent ?? ""`, selector+":not([aria-busy=true])"))
		if err != nil {
			return fmt.Errorf("%s: %w", selector, err)
		}
		for _, text := range texts {
			if !strings.Contains(got, text) {
				return fmt.Errorf("%s lacks %q: %.1000q", selector, text, got)
			}
		}
		return nil
	})
}

// is waits until a script gives a value.
func (b *tab) is(script, want string) {
	b.t.Helper()
	testkit.Eventually(b.t, func() error {
		got, err := tryEval[string](b, "String("+script+")")
		if err != nil {
			return fmt.Errorf("%s: %w", script, err)
		}
		if got != want {
			return fmt.Errorf("%s is %.1000q, and not %.1000q", script, got, want)
		}
		return nil
	})
}

// texts gives the text of each element that matches.
func (b *tab) texts(selector string) []string {
	b.t.Helper()
	return eval[[]string](b, fmt.Sprintf(`[...document.querySelectorAll(%q)].map((e) => e.textContent)`, selector))
}

// pick chooses a select's option by its text, once it is there.
func (b *tab) pick(id, text string) {
	b.t.Helper()
	option := fmt.Sprintf(`[...document.getElementById(%q).options].find((o) => o.text === %q)`, id, text)
	b.is("!!"+option, "true")
	eval[bool](b, fmt.Sprintf(`%s.selected = true, document.getElementById(%q).dispatchEvent(new Event("change"))`, option, id))
}

// press focuses an element and presses Enter.
func (b *tab) press(selector string) {
	b.t.Helper()
	b.do(chromedp.Focus(chromedp.CSS(selector)), chromedp.KeyEvent("\r"))
}

// travel goes through the tab's history, as Back and Forward do.
func (b *tab) travel(steps int) {
	b.t.Helper()
	eval[bool](b, fmt.Sprintf("history.go(%d), true", steps))
}

func (b *tab) reload() { b.t.Helper(); b.do(chromedp.Reload()) }

// refresh spares a test the wait for the status page's next poll, as a return to its tab does.
func (b *tab) refresh() {
	b.t.Helper()
	eval[bool](b, `document.dispatchEvent(new Event("visibilitychange"))`)
}

// copied presses a button that copies, and gives the clipboard.
func (b *tab) copied(button string) string {
	b.t.Helper()
	grant := browser.SetPermissionParams{Permission: &browser.PermissionDescriptor{Name: "clipboard-read"}, Setting: "granted"}
	_, err := chromedp.CallBrowser(b.ctx, browser.SetPermission, grant)
	testkit.Must(b.t, err)
	// The button says so only for a moment, which a slow test could miss.
	eval[bool](b, fmt.Sprintf(`new MutationObserver(([{target}]) => window.copied ||= target.textContent === "Copied")
		.observe(document.querySelector(%q), {childList: true}), true`, button))
	b.click(button)
	b.is("window.copied", "true")
	return eval[string](b, "navigator.clipboard.readText()")
}

// isSound expects a quiet console, a label on every field, and a page that does not scroll sideways.
func (b *tab) isSound() {
	b.t.Helper()
	if complaints := b.console(); complaints != nil {
		b.t.Errorf("the console says %q", complaints)
	}
	const unlabelled = `[...document.querySelectorAll("input, select, textarea")].filter((f) => !f.ariaLabel && !f.labels.length).map((f) => f.outerHTML).join()`
	if fields := eval[string](b, unlabelled); fields != "" {
		b.t.Errorf("no label on %s", fields)
	}
	if over := eval[int](b, "document.documentElement.scrollWidth - document.documentElement.clientWidth"); over > 0 {
		b.t.Errorf("the page is %d px too wide", over)
	}
}
