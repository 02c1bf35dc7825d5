package edge

import (
	"net/http"

	"github.com/torpor-host/torpor/internal/core/manifest"
)

// pageFor returns the app's custom page for an answer, or nil. Like the access rules, the page
// comes from the installed release, and so does not depend on any launch.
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
		s.pageWarning.Do(func() {
			s.cfg.Log.Warn("an app's custom page could not be read; torpor's default page is shown instead", "instance", r.instance, "error", err)
		})
	}
	return page
}

// pageIn returns the path of the custom page for the answer, or "".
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
