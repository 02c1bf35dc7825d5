package internal

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
)

// relativeLink matches a Markdown link with no scheme. Its group is the path, without any fragment.
var relativeLink = regexp.MustCompile(`\]\(([^):#]+)[#)]`)

func TestLinksInTheDocsLeadToFiles(t *testing.T) {
	repository := os.DirFS("..")
	links := 0
	err := fs.WalkDir(repository, ".", func(file string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(file, ".md") {
			return err
		}
		text, err := fs.ReadFile(repository, file)
		for _, link := range relativeLink.FindAllSubmatch(text, -1) {
			links++
			if _, err := fs.Stat(repository, path.Join(path.Dir(file), string(link[1]))); err != nil {
				t.Errorf("%s links to %s: %v", file, link[1], err)
			}
		}
		return err
	})
	if err != nil || links == 0 {
		t.Fatalf("found %d links, with the error %v", links, err)
	}
}
