package bundle

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/check"
)

// The edge reads a .gitignore that a build has made at each request, so a refusal would break a stored release.
func TestGitignoreInAStoredReleaseNeedNotBeUTF8(t *testing.T) {
	release, _, _ := ship(t, t.TempDir(), PackOptions{Builds: true, Published: []string{"."}})
	check.OK(t, os.Mkdir(filepath.Join(release, "built"), 0o755))
	const windows1252 = "# priv\xe9\r\n*.key\r\ncaf\xe9.txt\r\n"
	const cyrillic = "!\xf1\xe0\xe9\xf2.key\r\n\xee\xf2\xf7\xe5\xf2.*\r\n" // These names are as long as "site" and "index", and must match neither.
	check.OK(t, os.WriteFile(filepath.Join(release, "built", ".gitignore"), []byte(windows1252+cyrillic), 0o644))
	root, err := os.OpenRoot(release)
	check.OK(t, err)
	defer func() { check.OK(t, root.Close()) }()

	for name, want := range map[string]bool{"built/index.html": false, "built/site.key": true, "built/café.txt": true} {
		if got, err := IsUnpublished(root, name); got != want || err != nil {
			t.Errorf("%s: got %t, %v; want %t", name, got, err, want)
		}
	}
}

func TestStrayByteInAGitignoreLeavesItsOtherRulesInForce(t *testing.T) {
	for file, rules := range map[string]string{
		"privé.txt": "# caf\xe9\nprivé.txt\n",
		"site.key":  "\uFEFF*.key\n# caf\xe9\n",
	} {
		release, _, _ := ship(t, t.TempDir(), PackOptions{Builds: true, Published: []string{"."}})
		check.Write(t, release, "built/.gitignore", rules)
		root, err := os.OpenRoot(release)
		check.OK(t, err)
		unpublished, err := IsUnpublished(root, "built/"+file)
		check.OK(t, errors.Join(err, root.Close()))
		check.Equal(t, file+" is unpublished", unpublished, true)
	}
}
