package edge

import (
	"net/http"

	"github.com/torpor-host/torpor/internal/core/manifest"
)

// pageFor returns the app's own page for an answer, or nil. It comes from the
// installed release, like the rules, and so does not depend on any launch.
func (s *Server) pageFor(r *request, a *answer) []byte {
	if r.manifest == nil || !acceptsHTML(r.Request) || a.pageIn(r.manifest.Pages) == "" {
		return nil
	}
	installed, exists := s.cfg.Installed(r.instance)
	if !exists {
		return nil
	}
	page, err := s.cfg.Static.Page(installed, a.pageIn(r.manifest.Pages))
	if err != nil {
		s.pageWarning.Do(func() { s.cfg.Log.Warn("torpor's own page is shown instead", "instance", r.instance, "error", err) })
	}
	return page
}

// pageIn returns which of an app's pages stands for the answer, if any.
func (a *answer) pageIn(pages manifest.Pages) manifest.Place {
	switch {
	case a.reason == ignoredReason:
		return ""
	case a.reason == waking.reason:
		return pages.Waking
	case a.status >= http.StatusInternalServerError:
		return pages.Error
	case a.status == http.StatusUnauthorized, a.status == http.StatusForbidden, a.status == http.StatusTooManyRequests:
		return pages.Refused
	}
	return ""
}
