package static

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/store/bundle"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// ship makes the app's release of the directory "repo/app", in which files maps paths to their content.
func (a *app) ship(builds bool, files map[string]string) {
	for path, content := range files {
		a.write(filepath.Join("repo/app", path), content)
	}
	opts := bundle.PackOptions{Builds: builds}
	for _, rule := range a.Release.Manifest.Statics {
		opts.Published = append(opts.Published, rule.Dir.Path())
	}
	var packed bytes.Buffer
	_, _, err := bundle.Pack(&packed, filepath.Join(a.dir, "repo/app"), opts)
	check.OK(a.t, err)
	check.OK(a.t, os.Remove(a.path("release/torpor.toml")))
	_, err = bundle.Unpack(&packed, a.path("release"), bundle.Limits{Bytes: 1 << 20, Files: 100})
	check.OK(a.t, err)
}

func (a *app) expectPublished(served, withheld string) {
	a.t.Helper()
	want := make(map[string]string)
	for path := range strings.FieldsSeq(served) {
		want["HEAD "+path] = "200"
	}
	for path := range strings.FieldsSeq(withheld) {
		want["HEAD "+path] = "not found"
	}
	a.expect(want)
}

func TestWhatGitIgnoresIsNotPublishedAndTheAppStillHasIt(t *testing.T) {
	a := newApp(t, "[[static]]\ndir = '.'\n[[static]]\npath = '/built'\ndir = 'out/site'", "repo/app/alias -> key.pem")
	a.ship(false, map[string]string{
		"../.git/info/exclude": "mine.txt", "../.gitignore": "*.pem\n/app/notes/", ".torporignore": "!wanted.log\n!sub\n!lib",
		".gitignore": "\ufeff# comment\r\n[\r\n*.log\r\nout/\r\nlib\r\n", "sub/.gitignore": "!public.pem\n/draft.html",
		"index.html": "", "key.pem": "", "mine.txt": "", "notes/index.html": "", "wanted.log": "", "lib/a.js": "", "draft.html": "",
		"sub/a.log": "", "sub/public.pem": "", "sub/draft.html": "", "out/report": "", "out/site/a.js": "", "out/site/a.log": "",
	})
	a.expectPublished(
		"/ /lib/a.js /wanted.log /draft.html /sub/public.pem /built/a.js /built/a.log",
		"/key.pem /alias /mine.txt /notes /notes/ /sub/a.log /sub/draft.html /out/report",
	)
	_, err := os.Stat(a.path("release/key.pem"))
	check.OK(t, err)
}

func TestDirectoryThatIsIgnoredAsAWholeIsPublished(t *testing.T) {
	for file, rules := range map[string]string{".gitignore": "dist/*\n!dist/.gitkeep", "dist/.gitignore": "*"} {
		a := newApp(t, "[[static]]\ndir = 'dist'")
		a.ship(true, map[string]string{file: rules, "dist/.gitkeep": "", "dist/index.html": "", "dist/js/a.js": ""})
		a.expectPublished("/ /js/a.js", "")
	}
}

func TestListOfWhatGitMayHaveDoesNotPublishTheRest(t *testing.T) {
	a := newApp(t, "[[static]]\ndir = 'site'")
	a.ship(false, map[string]string{"site/.gitignore": "*\n!*.html", "site/index.html": "", "site/key": ""})
	a.expectPublished("/", "/key")
}

func TestRepositoryThatIgnoresTheWholeAppHasNoSay(t *testing.T) {
	a := newApp(t, "[[static]]\ndir = '.'")
	a.ship(false, map[string]string{"../.git/HEAD": "", "../.gitignore": "*", ".gitignore": "key", "index.html": "", "key": ""})
	a.expectPublished("/", "/key")
}

func TestOnlyADeliberateNegationPublishesWhatGitIgnores(t *testing.T) {
	for _, builds := range []bool{false, true} {
		a := newApp(t, "[[static]]\ndir = '.'")
		a.ship(builds, map[string]string{
			".gitignore": "secrets.json\nchosen.json\nkey.pem\nlib", ".torporignore": "*\n!*.html\n!*.json\n!key.pem\n!*/\n!chosen.json",
			"index.html": "", "data.json": "", "secrets.json": "", "chosen.json": "", "key.pem": "", "lib/a.json": "",
		})
		a.expectPublished("/ /data.json /chosen.json", "/secrets.json /key.pem /lib/a.json")
		_, err := os.Stat(a.path("release/secrets.json"))
		check.OK(t, err)
	}
}

func TestWhatTheBuildMakesIsNotPublishedIfGitIgnoresIt(t *testing.T) {
	a := newApp(t, "[[static]]\ndir = '.'\n[[static]]\npath = '/built'\ndir = 'dist'")
	a.ship(true, map[string]string{
		"../.git/info/exclude": "mine.txt", "../.gitignore": "/app/secrets.json", ".gitignore": "*.log\nnode_modules/\ndist\n/assets\n*.sql",
		"sub/.gitignore": "draft.html", ".torporignore": ".gitignore\n!/assets\n!node_modules", "index.html": "", "dump.sql": "",
	})
	const served, withheld = "/made.html /draft.html /assets/a.js /assets/a.log", "/build.log /node_modules/x.js /secrets.json /mine.txt /sub/draft.html /venv/a.py"
	for path := range strings.FieldsSeq(served + " " + withheld + " /dist/a.log") {
		a.write("release"+path, "built")
	}
	a.write("release/venv/.gitignore", "*")
	a.expectPublished(served+" /built/a.log", withheld+" /dump.sql")
}

func TestWhatTheBuildPutsInADirectoryForPublishingIsPublished(t *testing.T) {
	a := newApp(t, "[[static]]\ndir = 'public'")
	a.ship(true, map[string]string{".gitignore": "/public/assets\n*.sql", "public/index.html": "", "public/dump.sql": "", "public/assets/a.js": "old"})
	a.write("release/public/assets/a.js", "built")
	a.expectPublished("/ /assets/a.js", "/dump.sql")
}
