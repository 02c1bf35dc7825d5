package supervisor

import (
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/logs"
	"github.com/torpor-host/torpor/internal/runner"
)

// output puts one launch's lines in its instance's log.
type output struct {
	sup    *Supervisor
	label  runner.Label
	warned sync.Once
}

func (s *Supervisor) outputOf(label runner.Label) *output { return &output{sup: s, label: label} }

func (o *output) fromApp(at time.Time, texts []string) { o.append(at, logs.App, texts) }

func (o *output) fromNode(text string) { o.append(time.Now(), logs.Node, []string{text}) }

func (o *output) append(at time.Time, source logs.Source, texts []string) {
	lines := make([]logs.Line, len(texts))
	for n, text := range texts {
		if source == logs.App && o.label.Name != "" {
			text = o.label.Name + ": " + text
		}
		lines[n] = logs.Line{At: at, Launch: o.label.ID, Release: o.label.Version.Release, Source: source, Text: text}
	}
	o.check(o.sup.cfg.Logs.Append(o.label.InstanceID, lines))
}

// check reports the first error only: a full disk would repeat it for every line.
func (o *output) check(err error) {
	if err != nil {
		o.warned.Do(func() {
			o.sup.cfg.Log.Warn("an app's output is being lost", "instance", o.label.Instance, "error", err)
		})
	}
}

// discard removes a launch that is gone, after saving its last output unless
// out is nil.
func (s *Supervisor) discard(l runner.Launch, out *output) {
	if out != nil {
		out.check(l.CopyOutput(out.fromApp))
	}
	if err := l.Remove(); err != nil {
		s.cfg.Log.Warn("a launch left something behind", "instance", l.Label().Instance, "error", err)
	}
}
