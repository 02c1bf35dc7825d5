// Package browser drives headless Chromium, for tests and screenshots.
package browser

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
)

const program = "chromium"

// waitTimeout bounds each step. It is far beyond what a loaded machine needs.
const waitTimeout = 90 * time.Second

// Installed reports whether there is a Chromium to run.
func Installed() bool {
	_, err := exec.LookPath(program)
	return err == nil
}

// Browser is one tab of a browser of its own.
type Browser struct {
	tab   context.Context
	close func()
}

// Start starts a browser that can reach only loopback. Each of hosts is a host
// pattern and the address that it resolves to; the first match wins.
func Start(hosts ...[2]string) (*Browser, error) {
	var rules []string
	for _, host := range hosts {
		rules = append(rules, "MAP "+host[0]+" "+host[1])
	}
	rules = append(rules, "MAP * ~NOTFOUND", "EXCLUDE 127.*")
	process, kill := chromedp.NewExecAllocator(context.Background(), slices.Concat(chromedp.DefaultExecAllocatorOptions[:], launcher(), []chromedp.ExecAllocatorOption{
		chromedp.NoSandbox, chromedp.DisableGPU,
		chromedp.Flag("allow-pre-commit-input", true), // Without this flag, a key pressed before a page's first frame is dropped.
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", strings.Join(rules, ", ")),
	})...)
	tab, closeTab := chromedp.NewContext(process, chromedp.WithErrorf(func(string, ...any) {})) // It reports events that it does not know.
	b := &Browser{tab: tab, close: func() { closeTab(); kill() }}
	defer time.AfterFunc(waitTimeout, b.close).Stop()
	if err := chromedp.Do(tab); err != nil {
		b.close()
		return nil, fmt.Errorf("start Chromium: %w", err)
	}
	return b, nil
}

// Close ends the browser, and waits for that.
func (b *Browser) Close() {
	ctx, cancel := context.WithTimeout(b.tab, waitTimeout)
	defer cancel()
	_ = chromedp.Cancel(ctx) // It is killed next.
	b.close()
}

func run[T any](b *Browser, action chromedp.Action[T]) (T, error) {
	ctx, cancel := context.WithTimeout(b.tab, waitTimeout)
	defer cancel()
	return chromedp.Run(ctx, action)
}

func (b *Browser) do(action chromedp.Action[chromedp.Void]) error {
	_, err := run(b, action)
	return err
}

// Open goes to an address.
func (b *Browser) Open(address string) error { return b.do(chromedp.Navigate(address)) }

// clickIfInReach finds and clicks an element in one step, so that the page cannot be redrawn in between.
const clickIfInReach = `((target) => {
	if (!target || target.disabled || document.readyState !== "complete") return false;
	target.scrollIntoView({block: "nearest"});
	const [box] = target.getClientRects();
	if (!box || !target.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2))) return false;
	target.focus();
	target.click();
	return true;
})(document.querySelector(%q))`

// Click clicks an element, once a mouse could.
func (b *Browser) Click(selector string) error {
	return b.poll(selector+" cannot be clicked", func() bool {
		clicked, _ := Evaluate[bool](b, fmt.Sprintf(clickIfInReach, selector)) // It fails while the page is changing.
		return clicked
	})
}

// Type presses keys, wherever the focus is.
func (b *Browser) Type(keys string) error { return b.do(chromedp.KeyEvent(keys)) }

// Evaluate runs a script in the page, and awaits its result.
func Evaluate[T any](b *Browser, script string) (T, error) {
	return run(b, chromedp.Evaluate[T](script, chromedp.EvalAwaitPromise))
}

// Text returns what an element shows, or "" if there is none, or the page's styles and scripts have yet to load.
func (b *Browser) Text(selector string) string {
	text, _ := Evaluate[string](b, fmt.Sprintf(`document.readyState === "complete" && document.querySelector(%q)?.innerText || ""`, selector))
	return text
}

// Await returns once an element shows a text.
func (b *Browser) Await(selector, text string) error {
	return b.poll(fmt.Sprintf("%s does not show %q", selector, text), func() bool { return strings.Contains(b.Text(selector), text) })
}

func (b *Browser) poll(failure string, done func() bool) error {
	for deadline := time.Now().Add(waitTimeout); !done(); time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			return fmt.Errorf("%s; the page has:\n%s", failure, b.Text("body"))
		}
	}
	return nil
}

// Look sets the window's width, and its scheme to light or dark.
func (b *Browser) Look(width int64, scheme string) error {
	return b.do(chromedp.Steps(chromedp.EmulateViewport(width, 720), chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
		_, err := chromedp.Call(ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features})
		return err
	})))
}

// Screenshot returns the whole page as a PNG.
func (b *Browser) Screenshot() ([]byte, error) { return run(b, chromedp.FullScreenshot(100)) }
