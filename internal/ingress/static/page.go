package static

import (
	"fmt"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// wholeRelease is the rule under which custom pages are looked up.
var wholeRelease = &manifest.Static{Dir: "."}

// Page returns a small file of r's release, for use as a custom page. The caller must not modify the result.
func (s *Server) Page(r catalog.Resolved, page manifest.Place) ([]byte, error) {
	f, err := site{Server: s, Resolved: r, rule: wholeRelease}.openCached(page.Path())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", page, err)
	}
	defer f.close()
	if f.opened != nil {
		return nil, fmt.Errorf("%s is over the limit of %d KiB", page, maxSmall>>10)
	}
	return f.content, nil
}
