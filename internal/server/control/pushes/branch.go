package pushes

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/torpor-host/torpor/internal/core/name"
)

// maxPreviewName leaves room for the app's name in the preview's host name.
const maxPreviewName = 40

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// targetOf returns what a branch is deployed to: the default instance for main and master, and otherwise a preview.
// The preview of feature/Login is feature-login. A name that would lose more than case and punctuation gets a hash.
func targetOf(app name.App, branch string) name.Instance {
	if branch == "main" || branch == "master" {
		return app.Default()
	}
	local := strings.Trim(notInName.ReplaceAllString(strings.ToLower(branch), "-"), "-")
	isASCII := !strings.ContainsFunc(branch, func(r rune) bool { return r >= utf8.RuneSelf })
	if local == "" || len(local) > maxPreviewName || !isASCII {
		start := strings.TrimRight(local[:min(len(local), maxPreviewName-9)], "-")
		local = strings.TrimLeft(fmt.Sprintf("%s-%.4x", start, sha256.Sum256([]byte(branch))), "-")
	}
	return name.Instance(string(app) + "/" + local)
}
