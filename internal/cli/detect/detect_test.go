package detect

import (
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"
	"unicode/utf8"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// tree is a project's files, by path.
type tree map[string]string

// debian is a machine with some of Debian's packages.
var debian = tree{
	"usr/lib/python3/dist-packages/django/__init__.py":   "",
	"usr/lib/python3/dist-packages/gunicorn/__init__.py": "",
	"usr/bin/puma": "",
}

func (files tree) fs() fstest.MapFS {
	mapped := fstest.MapFS{}
	for file, text := range files {
		mapped[file] = &fstest.MapFile{Data: []byte(text)}
	}
	return mapped
}

// fromWindows returns the files with a byte-order mark and CRLF.
func (files tree) fromWindows() tree {
	saved := tree{}
	for file, text := range files {
		saved[file] = "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")
	}
	return saved
}

func detect(t *testing.T, files tree) (Result, *manifest.Manifest) {
	t.Helper()
	found, err := Project("blog", files.fs(), debian.fs())
	if err != nil {
		t.Fatal(err)
	}
	m, err := manifest.Parse(manifest.File, []byte(found.Manifest))
	if err != nil {
		t.Fatal(err)
	}
	return found, m
}

// assertHas takes a part that begins with ! for one that text must lack.
func assertHas(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if part, unwanted := strings.CutPrefix(part, "!"); strings.Contains(text, part) == unwanted {
			t.Errorf("has %q is %t in:\n%s", part, unwanted, text)
		}
	}
}

func TestAnyDirectoryGivesAValidName(t *testing.T) {
	for dir, want := range map[string]name.App{
		"blog": "blog", "My_Site.v2": "my-site-v2", "--a  b--": "a-b", "Crème brûlée": "creme-brulee", `a"b\c`: "a-b-c",
		"日本語": "app", "/": "app", "\xff": "app", strings.Repeat("a", 62) + "-b": name.App(strings.Repeat("a", 62)),
	} {
		if got := Name(dir); got != want {
			t.Errorf("%q: got %q, want %q", dir, got, want)
		}
	}
}

func FuzzProcfileCommandsComeThroughUnchanged(f *testing.F) {
	for _, command := range []string{`a "b" 'c'`, `a \ "b\n"`, `a '''b''' """`, "a\tb\x1b\x7f", `a # b: c`, `é ${PORT}\`} {
		f.Add("Some Dir", command)
	}
	f.Fuzz(func(t *testing.T, dir, command string) {
		if command != strings.TrimSpace(command) || command == "" || strings.ContainsAny(command, "\r\n\x00") || !utf8.ValidString(command) {
			t.Skip("not one line of text")
		}
		found, err := Project(Name(dir), tree{"Procfile": "web: ./s " + command + "\nrelease: " + command + "\nmail: " + command}.fs(), tree{}.fs())
		if err != nil {
			t.Fatal(err)
		}
		m, err := manifest.Parse(manifest.File, []byte(found.Manifest))
		if err != nil || m.Command.Shell != "./s "+command || m.Deploy.Migrate.Shell != command || m.Workers[0].Command.Shell != command {
			t.Errorf("%q became, with error %v:\n%s", command, err, found.Manifest)
		}
	})
}

func TestWhatCannotBeRunIsRefusedWithTheReason(t *testing.T) {
	for title, c := range map[string]struct {
		files tree
		want  string
	}{
		"nothing":             {tree{"README": ""}, "found no Go, Node"},
		"a Go library":        {tree{"go.mod": "module a", "a.go": "package a"}, "found no Go, Node"},
		"a Node library":      {tree{"package.json": `{"main": "a.js"}`, "a.js": ""}, "found a Node project, but not how to start"},
		"broken JSON":         {tree{"package.json": `{"scripts": `, "index.html": ""}, "package.json: this is not the JSON"},
		"a huge file":         {tree{"Procfile": strings.Repeat("#", maxFile+1)}, "Procfile: the file is over the limit"},
		"a line with no name": {tree{"Procfile": "web: a\n./server"}, "Procfile:2: "},
		"two of one process":  {tree{"Procfile": "a_b: x\nA-B: y"}, "two processes called a-b"},
		"only a release":      {tree{"Procfile": "release: x"}, "by hand"},
	} {
		t.Run(title, func(t *testing.T) {
			_, err := Project("blog", c.files.fs(), debian.fs())
			if fault.KindOf(err) != fault.Invalid {
				t.Fatalf("got %v, want a refusal", err)
			}
			assertHas(t, err.Error(), c.want)
		})
	}
}

func TestReadingIsBounded(t *testing.T) {
	files := tree{"a/b/c/d/e/deep.py": "", "node_modules/a/a.js": "", "env/pyvenv.cfg": "", "env/a.py": "", "huge.py": strings.Repeat("#", maxFile+1)}.fs()
	files["pipe.py"] = &fstest.MapFile{Mode: fs.ModeNamedPipe}
	if sources := open("blog", files, nil).sources; len(sources) != 0 {
		t.Errorf("read %s", sources[0].path)
	}
	large := &fstest.MapFile{Data: []byte(strings.Repeat("#", maxFile))}
	for i := range 20 {
		files[strconv.Itoa(i)+".py"] = large
	}
	if got, want := len(open("blog", files, nil).sources), maxSourceBytes/maxFile; got != want {
		t.Errorf("read %d large files, want %d", got, want)
	}
}

func TestBackgroundWorkIsWarnedOfWithItsRemedy(t *testing.T) {
	const queue, scheduler = "[[worker]] with always = true", `[[schedule]], or set sleep.idle = "never"`
	for _, c := range []struct {
		file, text string
		want       []string
	}{
		{"requirements.txt", "Celery[redis]>=5", []string{"Celery", queue}},
		{"requirements.txt", "django_rq==2\nhuey\ndjango-q2", []string{"RQ", "Huey", "Django Q"}},
		{"requirements.txt", "# celery\ntorque\nrq-like\nparquet", []string{"!uses"}},
		{"pyproject.toml", `dependencies = ["APScheduler~=3.10"]`, []string{"APScheduler", scheduler}},
		{"jobs/clock.py", "from apscheduler.schedulers import a", []string{"APScheduler"}},
		{"Gemfile", "gem 'sidekiq'\ngem \"solid_queue\"\ngem 'good_job'", []string{"Sidekiq", "Solid Queue", "GoodJob"}},
		{"Gemfile", "gem 'whenever', require: false\ngem 'sucker_punch'", []string{"whenever", "[[schedule]]", "veto"}},
		{"package.json", `{"dependencies": {"bullmq": "5", "node-cron": "3", "agenda": "5"}}`, []string{"BullMQ", "node-cron", "Agenda", "!a cron library"}},
		{"package.json", `{"name": "agenda", "scripts": {"cron": "x"}}`, []string{"!uses"}},
		{"go.mod", "require github.com/robfig/cron/v3 v3.0.1", []string{"robfig/cron", scheduler}},
		{"routes/console.php", "Schedule::command('a')->daily();", []string{"Laravel's scheduler", "schedule:work"}},
		{"app/Console/Kernel.php", "  // $schedule->command('inspire')->hourly();", []string{"!uses"}},
		{"Procfile", "web: ./s $PORT\nclock: ./clock", []string{"Procfile's clock", "always = true"}},
	} {
		files := tree{"Procfile": "web: ./s $PORT"}
		files[c.file] = c.text
		found, _ := detect(t, files)
		assertHas(t, strings.Join(found.Warnings, "\n"), c.want...)
		if comments := strings.Count(found.Manifest, "# Warning: "); comments != len(found.Warnings) {
			t.Errorf("%s: %d comments for %d warnings", c.file, comments, len(found.Warnings))
		}
	}
}

func TestDockerfileIsUsedWhenItIsAskedFor(t *testing.T) {
	files := tree{"Procfile": "web: ./server", "Dockerfile": "FROM a\nEXPOSE 80"}
	usual, err := Project("blog", files.fs(), debian.fs())
	check.OK(t, err)
	check.Equal(t, "the Dockerfile is passed over", usual.HasUnusedDockerfile, true)
	asked, err := Container("blog", files.fs(), debian.fs())
	check.OK(t, err)
	check.Contains(t, asked.Manifest, `dockerfile = "Dockerfile"`)
	check.Lacks(t, asked.Manifest, "./server")
	_, err = Container("blog", tree{"Procfile": "web: ./server"}.fs(), debian.fs())
	check.Contains(t, fmt.Sprint(err), "no Dockerfile")
}
