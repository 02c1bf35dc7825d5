// Package detect works out from a project's files how to run it, and writes
// that down as a manifest. It runs nothing, and bounds what it reads.
package detect

import (
	"cmp"
	"fmt"
	"io/fs"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
)

// Result is what was found in a project.
type Result struct {
	Name     name.App `json:"name"`
	Kind     string   `json:"kind"`     // such as "Django"
	Manifest string   `json:"manifest"` // Manifest is the text of a valid manifest.
	Warnings []string `json:"warnings"` // Each warning is also a comment in the manifest.
	// Databases lists the databases that the project seems to need. Each is also a comment in the manifest.
	Databases []Database `json:"databases"`
	// HasUnusedDockerfile says that [Container] would give another manifest.
	HasUnusedDockerfile bool `json:"unused_dockerfile"`
}

// recognisers are tried in order. Each returns nil for a project that is not of its kind, and a
// plan with no server if it knows only how to build the project. Node comes last, because
// projects of every other kind may have a package.json for their assets.
var recognisers = []func(*project) *plan{django, rails, php, golang, rack, python, generatedSite, node}

// Project recognises the project in dir. machine is the root directory of the system
// that will run the project. It is read only to see what is installed.
func Project(app name.App, dir, machine fs.FS) (Result, error) {
	return describe(open(app, dir, machine), recognise)
}

// Container is [Project] for a project that is to run from its Dockerfile, whatever else it has.
func Container(app name.App, dir, machine fs.FS) (Result, error) {
	return describe(open(app, dir, machine), func(p *project) (*plan, error) {
		if !p.has("Dockerfile") {
			return nil, fault.Invalid.Errorf("there is no Dockerfile here")
		}
		return dockerfile(p), nil
	})
}

func describe(p *project, recognise func(*project) (*plan, error)) (Result, error) {
	found, err := recognise(p)
	if err == nil {
		if found.serverAdvice != "" {
			found.warnf("%s", found.serverAdvice)
		}
		found.warnOfBackgroundWork(p)
		found.suggestDatabases(p)
	}
	if err = cmp.Or(p.err, err); err != nil {
		return Result{}, err
	}
	text := found.render(p.app)
	if _, err := manifest.Parse("the manifest for this "+found.kind+" project", []byte(text)); err != nil {
		return Result{}, fmt.Errorf("%w; write %s by hand", err, manifest.File)
	}
	return Result{
		Name: p.app, Kind: found.kind, Manifest: text, HasUnusedDockerfile: found.dockerfile == "" && p.has("Dockerfile"),
		Warnings: append([]string{}, found.warnings...), Databases: append([]Database{}, found.databases...),
	}, nil
}

func recognise(p *project) (*plan, error) {
	processes := readProcfile(p)
	var partial *plan
	for _, recogniser := range recognisers {
		switch found := recogniser(p); {
		case found == nil:
		case len(processes) > 0:
			return found.withProcfile(p, processes), nil
		case found.isDevServer && p.has("Dockerfile"):
			return dockerfile(p), nil
		case found.serves():
			return found, nil
		case partial == nil:
			partial = found
		}
	}
	if len(processes) > 0 {
		return new(plan).withProcfile(p, processes), nil
	}
	if found := plainSite(p); found != nil {
		return found, nil
	}
	if p.has("Dockerfile") {
		return dockerfile(p), nil
	}
	what := "found no Go, Node, Python, Ruby or PHP app, Procfile, Dockerfile or index.html here"
	if partial != nil {
		what = "found a " + partial.kind + " project, but not how to start its server"
	}
	return nil, byHand(p, what)
}

func byHand(p *project, why string) error {
	return fault.Invalid.Errorf("%s; write %s by hand, which takes two lines:\n  name = %q\n  command = \"./server --port $PORT\"",
		why, manifest.File, p.app)
}

// Name turns any text, such as a directory's name, into a valid app name.
func Name(text string) name.App {
	const longest = 63
	plain := strings.Map(func(r rune) rune {
		r = unicode.ToLower(r)
		switch {
		case 'a' <= r && r <= 'z', '0' <= r && r <= '9':
			return r
		case unicode.Is(unicode.Mn, r): // Drop an accent that has been separated from its letter.
			return -1
		}
		return ' '
	}, norm.NFKD.String(text))
	label := strings.Join(strings.Fields(plain), "-")
	if label == "" {
		return "app"
	}
	return name.App(strings.TrimRight(label[:min(len(label), longest)], "-"))
}
