package detect

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/torpor-host/torpor/internal/core/manifest"
)

var (
	mainPackage = regexp.MustCompile(`(?m)^package main\b`)
	neverBuilt  = regexp.MustCompile(`(?m)^//go:build (?:ignore|tools)\b`)
	goListens   = regexp.MustCompile(`\bListen(?:AndServe)?\(|\bPORT\b`)
)

func golang(p *project) *plan {
	code := p.code(".go")
	mains := mainPackages(p, code)
	if !p.has("go.mod") || len(mains) == 0 {
		return nil
	}
	pl := &plan{kind: "Go", build: []string{"go build -o bin/server " + manifest.Quote(mains[0])}}
	pl.runOwnServer("bin/server", code)
	pl.keepWhatCodeNames(code)
	switch {
	case len(readProcfile(p)) > 0: // A Procfile calls each program by its own name.
		pl.build, pl.command = []string{"go build -o bin/ ./..."}, ""
		pl.adapt = func(command string) string { return onPath("bin", command) }
	case len(mains) > 1:
		pl.warnf("of %d main packages, %s looks most like the server: change build if it is not", len(mains), mains[0])
	}
	return pl
}

// mainPackages returns the main packages as `go build` takes them, with the likeliest server first.
func mainPackages(p *project, code []source) (dirs []string) {
	score := map[string]int{}
	for _, s := range code {
		if !mainPackage.MatchString(s.text) || neverBuilt.MatchString(s.text) {
			continue
		}
		dir := strings.TrimSuffix("./"+path.Dir(s.path), "/.")
		if !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
		score[dir] = max(score[dir], serverScore(p, dir, s.text))
	}
	slices.SortStableFunc(dirs, func(a, b string) int { return score[b] - score[a] })
	return dirs
}

func serverScore(p *project, dir, text string) (score int) {
	for _, sign := range []bool{
		dir == "." || path.Dir(dir) == "cmd",
		slices.Contains([]string{".", string(p.app), "server", "web", "api", "app"}, path.Base(dir)),
		goListens.MatchString(text),
	} {
		if sign {
			score++
		}
	}
	return score
}
