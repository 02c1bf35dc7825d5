package docker

import (
	"bytes"
	"fmt"
	"strings"

	buildkit "github.com/moby/buildkit/client"
)

// maxBuildLine is the length at which a step's unfinished line is printed anyway.
const maxBuildLine = 16 << 10

// buildStep is what has been printed of one step of a build.
type buildStep struct {
	number     int // zero until the step's name has been printed
	cached     bool
	unfinished []byte // output that has no newline yet
}

// buildPrinter turns BuildKit's reports into lines. Steps run in parallel, so each line begins with its step's number.
type buildPrinter struct {
	steps    map[string]*buildStep // by digest
	numbered int
	lines    []string
}

// printBuild passes a build's progress to say until statuses is closed.
func printBuild(statuses <-chan *buildkit.SolveStatus, say func([]string)) {
	p := buildPrinter{steps: make(map[string]*buildStep)}
	for status := range statuses {
		p.add(status)
		p.flush(say)
	}
	for _, step := range p.steps {
		p.finishLine(step)
	}
	p.flush(say)
}

func (p *buildPrinter) flush(say func([]string)) {
	if len(p.lines) > 0 {
		say(p.lines)
		p.lines = nil
	}
}

func (p *buildPrinter) add(status *buildkit.SolveStatus) {
	for _, vertex := range status.Vertexes {
		p.announce(vertex)
	}
	for _, log := range status.Logs {
		p.addOutput(p.step(log.Vertex.String()), log.Data)
	}
	for _, vertex := range status.Vertexes {
		if vertex.Completed != nil {
			p.finishLine(p.step(vertex.Digest.String()))
		}
	}
}

func (p *buildPrinter) step(digest string) *buildStep {
	if p.steps[digest] == nil {
		p.steps[digest] = new(buildStep)
	}
	return p.steps[digest]
}

// announce prints a step's name when it starts, and says so if its result comes from the cache.
func (p *buildPrinter) announce(vertex *buildkit.Vertex) {
	if vertex.Started == nil || strings.HasPrefix(vertex.Name, "[internal] ") {
		return
	}
	step := p.step(vertex.Digest.String())
	if step.number == 0 {
		p.numbered++
		step.number = p.numbered
		p.print(step, vertex.Name)
	}
	if vertex.Cached && !step.cached {
		step.cached = true
		p.print(step, "CACHED")
	}
}

func (p *buildPrinter) addOutput(step *buildStep, output []byte) {
	for line := range bytes.Lines(output) {
		step.unfinished = append(step.unfinished, line...)
		if bytes.HasSuffix(line, []byte("\n")) || len(step.unfinished) >= maxBuildLine {
			p.finishLine(step)
		}
	}
}

func (p *buildPrinter) finishLine(step *buildStep) {
	if len(step.unfinished) > 0 {
		p.print(step, strings.TrimRight(string(step.unfinished), "\r\n"))
		step.unfinished = nil
	}
}

func (p *buildPrinter) print(step *buildStep, text string) {
	for line := range strings.SplitSeq(text, "\n") {
		p.lines = append(p.lines, fmt.Sprintf("#%d %s", step.number, line))
	}
}
