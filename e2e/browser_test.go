package e2e

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/require"
	chromium "github.com/torpor-host/torpor/internal/testkit/rig/browser"
)

// consoleHost is a sibling of the apps' hosts, on a node from startConsoleNode.
const consoleHost = "console.apps.test"

// tab is a browser on a node's console.
type tab struct {
	*chromium.Browser
	t       *testing.T
	console string // its address
}

func startConsoleNode(t *testing.T) *node {
	t.Helper()
	require.Part(t, chromium.Installed(), "Chromium")
	return startAPINode(t, "--domain", "apps.test")
}

// openConsole starts a browser that has not signed in.
func (n *node) openConsole() *tab {
	n.t.Helper()
	api, port, err := net.SplitHostPort(apiAddress.FindStringSubmatch(n.Output())[1])
	check.OK(n.t, err)
	edge, _, _ := strings.Cut(n.Addr, ":")
	b, err := chromium.Start([2]string{consoleHost, api}, [2]string{"*.apps.test", edge})
	check.OK(n.t, err)
	n.t.Cleanup(b.Close)
	return &tab{Browser: b, t: n.t, console: "http://" + consoleHost + ":" + port + "/console"}
}

// signIn follows a link of `torpor console`.
func (b *tab) signIn(link string) {
	b.t.Helper()
	_, code, _ := strings.Cut(strings.TrimSpace(link), "#")
	b.open("/")
	evaluate[string](b, fmt.Sprintf("location.hash = %q", code))
}

func (b *tab) open(path string) {
	b.t.Helper()
	check.OK(b.t, b.Open(b.console+path))
}

func (b *tab) await(selector, text string) {
	b.t.Helper()
	check.OK(b.t, b.Await(selector, text))
}

func (b *tab) click(selector string) {
	b.t.Helper()
	check.OK(b.t, b.Click(selector))
}

// press clicks a subject's button.
func (b *tab) press(verb, subject string) {
	b.t.Helper()
	b.click(fmt.Sprintf("[id='%s-%s'] button", verb, subject))
}

func evaluate[T any](b *tab, script string) T {
	b.t.Helper()
	result, err := chromium.Evaluate[T](b.Browser, script)
	check.OK(b.t, err)
	return result
}

// findFlaws returns what sticks out of the page, text with too little contrast, and controls with no name.
const findFlaws = `(() => {
	const channels = (colour) => colour.match(/[\d.]+/g).map(Number);
	const luminance = (colour) => channels(colour).slice(0, 3).map((c) => c / 255)
		.map((c) => c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4).reduce((sum, c, n) => sum + c * [0.2126, 0.7152, 0.0722][n], 0);
	const ground = (e) => channels(getComputedStyle(e).backgroundColor)[3] === 0 ? ground(e.parentElement) : getComputedStyle(e).backgroundColor;
	const flaws = document.documentElement.scrollWidth > document.documentElement.clientWidth ? ["the page scrolls sideways"] : [];
	for (const e of document.querySelectorAll("body *:not(svg *, thead *)")) {
		const box = e.getBoundingClientRect(), card = e.parentElement.closest(".card")?.getBoundingClientRect();
		if (!e.checkVisibility() || box.width <= 1) continue;
		if (card && box.right > card.right) flaws.push("outside its card: " + e.outerHTML.slice(0, 80));
		if (e.matches("a, button, input") && !(e.innerText || e.ariaLabel || e.labels?.length)) flaws.push("nameless: " + e.outerHTML);
		if (![...e.childNodes].some((n) => n.nodeType === Node.TEXT_NODE && n.data.trim())) continue;
		const [dark, light] = [luminance(getComputedStyle(e).color), luminance(ground(e))].sort((a, b) => a - b);
		if ((light + 0.05) / (dark + 0.05) < 4.5) flaws.push("faint: " + e.outerHTML.slice(0, 80));
	}
	return flaws.join("\n");
})()`

// assertLooksRight checks the page on a phone and on a desk, in light and dark.
func (b *tab) assertLooksRight() {
	b.t.Helper()
	for _, look := range []struct {
		width  int64
		scheme string
	}{{375, "dark"}, {1280, "light"}} {
		check.OK(b.t, b.Look(look.width, look.scheme))
		check.Equal(b.t, fmt.Sprint("flaws of ", evaluate[string](b, "location.pathname"), " at ", look), evaluate[string](b, findFlaws), "")
	}
}
