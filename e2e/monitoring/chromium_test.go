//go:build browser

package monitoring

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/weirstream/weir/e2e/cluster"
)

var screenshots = flag.String("screenshots", "", "a folder to save pictures of the pages in")

// The sizes of a window, in pixels.
const desktop, phone, height = 1280, 390, 800

// browser is one tab. An uncaught error in a script, or a breach of the content policy, fails the test.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func openBrowser(t *testing.T) browser {
	path, err := exec.LookPath("chromium")
	if err != nil {
		t.Fatalf("this test needs Chromium: %v", err)
	}
	options := []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(path), chromedp.WSURLReadTimeout(cluster.Patience),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
	}
	for _, name := range []string{
		"headless", "hide-scrollbars", "disable-gpu", "disable-quic", "no-first-run",
		"disable-background-networking", "disable-component-update", "disable-sync",
	} {
		options = append(options, chromedp.Flag(name, true))
	}
	ctx, stopBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stopBrowser)
	return browser{t, ctx}.newTab(chromedp.WithErrorf(func(string, ...any) {}))
}

// newTab opens a tab that shares no session with this one, as a link that is opened in a new tab does.
func (b browser) newTab(options ...chromedp.ContextOption) browser {
	t := b.t
	ctx, closeTab := chromedp.NewContext(b.ctx, options...)
	t.Cleanup(closeTab)
	chromedp.ListenTarget(ctx, func(event any) {
		switch e := event.(type) {
		case *runtime.EventExceptionThrown:
			t.Errorf("a script failed: %v", e.ExceptionDetails)
		case *log.EventEntryAdded:
			if e.Entry.Source == log.SourceSecurity {
				t.Errorf("the page broke its policy: %s", e.Entry.Text)
			}
		}
	})
	if err := chromedp.Run(ctx, chromedp.EmulateViewport(desktop, height)); err != nil {
		t.Fatalf("start Chromium: %v", err)
	}
	return browser{t, ctx}
}

func (b browser) do(actions ...chromedp.Action) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, cluster.Patience)
	defer cancel()
	if err := chromedp.Run(ctx, actions...); err != nil {
		b.t.Fatal(err)
	}
}

func (b browser) eval(script string) (result string) {
	b.t.Helper()
	b.do(chromedp.Evaluate("String("+script+")", &result))
	return result
}

// await waits until a script gives true.
func (b browser) await(what, script string) {
	b.t.Helper()
	b.poll(what, func() bool { return b.eval(script) == "true" })
}

func (b browser) poll(what string, holds func() bool) {
	b.t.Helper()
	for began := time.Now(); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Since(began) > cluster.Patience || b.t.Failed() {
			b.t.Fatalf("waited for %s on a page that says:\n%s", what, b.text())
		}
	}
}

func (b browser) text() string { return b.eval("document.body.innerText") }

// click waits until an element is enabled and not covered, and clicks it. One script does both, since a notice
// that appears in between would move the element from under a pointer.
func (b browser) click(selector string) {
	b.t.Helper()
	b.await(selector+" to take a click", fmt.Sprintf(`(element => {
		if (!element || element.ariaDisabled) return false;
		element.scrollIntoView({block: 'center', inline: 'center'});
		const {x, y, width, height} = element.getBoundingClientRect();
		if (!element.contains(document.elementFromPoint(x + width / 2, y + height / 2))) return false;
		element.focus();
		element.click();
		return true;
	})(document.querySelector(%q))`, selector))
}

// press sends keys to the element that has the focus.
func (b browser) press(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

// visit goes to a page of the dashboard that is open, and waits until the page before it is gone.
func (b browser) visit(route string) {
	b.t.Helper()
	b.eval(fmt.Sprintf("location.hash = %q", route))
	b.await("the page "+route, fmt.Sprintf(`document.querySelector('.page:not([inert]) a[aria-current], header:has(+ main #page--, + main #page-cluster-) a[aria-current]')
		?.hash === '#' + %q`, route))
}

// see waits until the page's text matches a pattern, and returns the match with its groups.
func (b browser) see(pattern string) (match []string) {
	b.t.Helper()
	b.poll(pattern, func() bool {
		match = regexp.MustCompile(pattern).FindStringSubmatch(b.text())
		return match != nil
	})
	return match
}

// seeNo fails if the page's text matches a pattern now.
func (b browser) seeNo(pattern string) {
	b.t.Helper()
	if text := b.text(); regexp.MustCompile(pattern).MatchString(text) {
		b.t.Errorf("found %s on a page that says:\n%s", pattern, text)
	}
}

// offScreen lists the texts that a reader would have to scroll sideways for, or that are squeezed into a sliver.
// The graph and the row of checkpoints are meant to scroll.
const offScreen = `[...document.querySelectorAll('h1, h2, p, pre, td, dd, a, button, input')].filter(element => {
	const {left, right, width} = element.getBoundingClientRect();
	const squeezed = element.innerText.length > 60 && width < 200;
	return width > 0 && !element.closest('.canvas, .timeline') && (left < 0 || right > document.documentElement.clientWidth || squeezed);
}).map(element => element.innerText || element.tagName)`

// inspect checks what must hold of every page, on a phone and on a desktop. It saves pictures if they are asked for.
func (b browser) inspect(name string) {
	b.t.Helper()
	b.seeNo("`|rpc error|context deadline|json: |undefined|NaN|\\[object|State size")
	for _, width := range []int64{phone, desktop} {
		b.do(chromedp.EmulateViewport(width, height))
		b.await("the window's new width", fmt.Sprint("innerWidth === ", width))
		if texts := b.eval(offScreen); texts != "" {
			b.t.Errorf("at %d px, the page %q does not have room for: %s", width, name, texts)
		}
		b.photograph(fmt.Sprint(name, "-", width), "light")
	}
	b.photograph(name+"-dark", "dark")
}

func (b browser) photograph(name, scheme string) {
	b.t.Helper()
	if *screenshots == "" {
		return
	}
	var png []byte
	b.do(emulation.SetEmulatedMedia().WithFeatures([]*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}), chromedp.FullScreenshot(&png, 100))
	if err := os.WriteFile(filepath.Join(*screenshots, name+".png"), png, 0o666); err != nil {
		b.t.Fatal(err)
	}
}
