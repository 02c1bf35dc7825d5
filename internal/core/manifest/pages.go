package manifest

import (
	"cmp"
	"slices"
	"strings"
)

// Pages names HTML files in the release that browsers get instead of torpor's built-in pages.
type Pages struct {
	Waking  Place `toml:"waking" json:"waking,omitempty"`
	Error   Place `toml:"error" json:"error,omitempty"`     // for 502 and 503
	Refused Place `toml:"refused" json:"refused,omitempty"` // for 401, 403 and 429
}

func (p *Pages) normalize() {
	p.Waking = p.Waking.clean()
	p.Error = p.Error.clean()
	p.Refused = p.Refused.clean()
}

func (m *Manifest) checkPages() error {
	return cmp.Or(
		m.checkPage("pages.waking", m.Pages.Waking),
		m.checkPage("pages.error", m.Pages.Error),
		m.checkPage("pages.refused", m.Pages.Refused),
	)
}

func (m *Manifest) checkPage(k key, page Place) error {
	if page == "" {
		return nil
	}
	if err := page.check(k); err != nil {
		return err
	}
	switch {
	case page.IsDir() || page == File || strings.Contains("/"+string(page), "/."):
		return k.errorf(`is %.80q: name a file that may be served, such as "pages/waking.html"`, page)
	case slices.ContainsFunc(m.Data.Keep, func(keep Place) bool { return keep.Contains(page.Path()) }):
		return k.errorf("is %.80q, in data.keep: name a file that comes with the release", page)
	}
	return nil
}
