package manifest_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/core/manifest"
)

const server = "name = 'blog'\ncommand = './app'\n"

func TestPlacesAreCleanedHoweverTheyAreTyped(t *testing.T) {
	m, err := parse(server + `data = { keep = ['./db.sqlite3', 'var\media\', 'run/db'], scratch = ['tmp//'] }
mount = [{ source = '/srv/photos/', target = './photos/' }, { source = '/srv/music' }]
static = [{ path = 'assets/', dir = './public/', fallback = '/index.html' }]`)
	if err != nil {
		t.Fatal(err)
	}
	want := *m
	want.Data.Keep, want.Data.Scratch = []manifest.Place{"db.sqlite3", "var/media/", "run/db"}, []manifest.Place{"tmp/"}
	want.Mounts = []manifest.Mount{{Source: "/srv/photos", Target: "photos"}, {Source: "/srv/music"}}
	want.Statics = []manifest.Static{{Path: "/assets", Dir: "public", Fallback: "index.html"}}
	if !reflect.DeepEqual(*m, want) {
		t.Errorf("got %+v, %+v and %+v", m.Data, m.Mounts, m.Statics)
	}
}

func TestPlaceThatLeavesItsDirectoryOrMakesNoSenseIsRefused(t *testing.T) {
	const leaves = "leaves its directory"
	for settings, want := range map[string]string{
		"data.keep = ['../x']":                                           leaves,
		"data.keep = ['/etc']":                                           leaves,
		`data.scratch = ['a\..\..\x']`:                                   leaves,
		"static = [{ dir = 'a/../..' }]":                                 leaves,
		"static = [{ dir = 'a', fallback = '../x' }]":                    leaves,
		"mount = [{ source = '../x', target = 'x' }]":                    leaves,
		"mount = [{ source = '/srv', target = '../x' }]":                 leaves,
		"mount = [{ source = '/srv', target = '/mnt' }]":                 "a path in the app's directory",
		"mount = [{ source = 'pg', target = 'pg', read_only = true }]":   "cannot be enforced",
		"mount = [{ target = 'x' }]":                                     "mount.source is missing",
		"data.keep = ['']":                                               "is empty",
		"data.keep = ['./']":                                             "name the files or directories",
		"data.keep = ['*.db']":                                           "patterns are not matched",
		"data.keep = ['a/', 'a/b']":                                      "overlaps",
		"data = { keep = ['a/'], scratch = ['a/tmp/'] }":                 "overlaps",
		"data = { keep = ['a/db'], scratch = ['a/'] }":                   "overlaps",
		"data = { keep = ['a/'], scratch = ['a'] }":                      "overlaps",
		"static = [{ path = '/a' }]":                                     "static.dir is missing",
		"static = [{ dir = 'a' }, { dir = 'b', path = '/' }]":            "used twice",
		"static = [{ dir = 'a', fallback = '.env' }]":                    "a file that may be served",
		"static = [{ dir = 'a' }]\nlisten = 'none'":                      "has no use",
		"static = [{ dir = 'm/a' }]\nmount = [{source='/s',target='m'}]": "in a mount",
		"sleep.streams = 'cut'":                                          `use "count", "ignore" or "keep"`,
	} {
		if _, err := parse(server + settings); err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), "torpor.toml:3: ") {
			t.Errorf("%s: got %v, want %q on line 3", settings, err, want)
		}
	}
}

func TestAutoHoldsForWhatIsWrittenAndLasts(t *testing.T) {
	for settings, want := range map[string]bool{
		"data.scratch = ['tmp/']": false, "mount = [{ source = '/s', read_only = true }]": false, "data.keep = ['a']\ndeploy.swap = 'overlap'": false,
		"data.keep = ['a']": true, "mount = [{ source = '/s' }]": true, "deploy.migrate = 'x'": true, "deploy.swap = 'hold'": true,
		"handshake.min_sleep = '5m'": true,
	} {
		if m, err := parse(server + settings); err != nil || m.Holds() != want {
			t.Errorf("%s: got %v, want it to hold: %v", settings, err, want)
		}
	}
}

func TestSiteNeedsNoCommandAndNoTimeToSettle(t *testing.T) {
	const site = "name = 'blog'\nstatic = [{ dir = '.' }]\n"
	if m, err := parse(site + "hosts = ['a.example']"); err != nil || m.Serves() || m.Deploy.Settle != 0 {
		t.Errorf("got %+v, %v", m, err)
	}
	_, err := parse(site + "schedule = [{ name = 'a', every = '1h', path = '/a' }]")
	wantInvalid(t, err, "torpor.toml:3: schedule.path has no use with no command: give the schedule a command instead")
}

func TestKeptPathThatLooksLikeADirectoryGetsAWarning(t *testing.T) {
	m, err := parse(server + "data.keep = ['uploads', 'media/', 'app.db']")
	if err != nil {
		t.Fatal(err)
	}
	if got := m.Warnings(); len(got) != 1 || !strings.Contains(got[0], `write "uploads/"`) {
		t.Errorf("got %q", got)
	}
}

func TestAutoHoldsForDataUnlessThereAreReplicas(t *testing.T) {
	for settings, want := range map[string]bool{"": true, "scale.max = 2": false, "deploy.swap = 'overlap'": false} {
		if m, err := parse(server + settings); err != nil || m.HoldsForData() != want {
			t.Errorf("%s: got %v, want it to hold: %v", settings, err, want)
		}
	}
}

func TestAutoUndoesOnlyWhatASnapshotCovers(t *testing.T) {
	for settings, want := range map[string]bool{
		"": true, "data.keep = ['a']": true, "mount = [{ source = '/s', read_only = true }]": true,
		"deploy = { migrate = 'x', on_failure = 'restore' }": true,
		"deploy.migrate = 'x'":                               false, "mount = [{ source = '/s' }]": false, "deploy.snapshot = false": false, "deploy.on_failure = 'down'": false,
	} {
		if m, err := parse(server + settings); err != nil || m.Undoes() != want {
			t.Errorf("%s: got %v, want it to be undone: %v", settings, err, want)
		}
	}
}
