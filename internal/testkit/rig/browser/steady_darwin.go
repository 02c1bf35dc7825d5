package browser

import "github.com/chromedp/chromedp"

// launcher starts Chromium as it is: here, containers' interfaces are in a virtual machine.
func launcher() []chromedp.ExecAllocatorOption {
	return []chromedp.ExecAllocatorOption{chromedp.ExecPath(program)}
}
