package launcher

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/store/logs"
)

// output writes one launch's lines to its instance's log.
type output struct {
	cfg    *Config
	label  runner.Label
	warned sync.Once

	mu   sync.Mutex // guards last
	last []string
}

// A launch's last lines are kept in memory, truncated, to explain its failure.
const (
	keptLines  = 40
	keptLength = 500
)

func (l *Launcher) outputOf(label runner.Label) *output { return &output{cfg: &l.cfg, label: label} }

func (o *output) fromApp(at time.Time, texts []string) {
	o.append(at, logs.App, texts)
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, text := range texts[max(0, len(texts)-keptLines):] {
		o.last = append(o.last[max(0, len(o.last)+1-keptLines):], strings.Clone(text[:min(len(text), keptLength)]))
	}
}

func (o *output) lastLines() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.last)
}

func (o *output) fromNode(text string) { o.append(time.Now(), logs.Node, []string{text}) }

func (o *output) append(at time.Time, source logs.Source, texts []string) {
	lines := make([]logs.Line, len(texts))
	for n, text := range texts {
		if source == logs.App && o.label.Name != "" {
			text = o.label.Name + ": " + text
		}
		lines[n] = logs.Line{At: at, Launch: o.label.ID, Release: o.label.Version.Release, Source: source, Text: text}
	}
	o.check(o.cfg.Logs.Append(o.label.InstanceID, lines))
}

// check logs only the first error, because a full disk would cause one for every line.
func (o *output) check(err error) {
	if err != nil {
		o.warned.Do(func() {
			o.cfg.Log.Warn("an app's output is being lost", "instance", o.label.Instance, "error", err)
		})
	}
}

// discard removes what is left of a launch that is gone. If out is not nil, it
// first saves the launch's last output.
func (l *Launcher) discard(gone runner.Launch, out *output) {
	if out != nil {
		out.check(gone.CopyOutput(out.fromApp))
	}
	if err := gone.Remove(); err != nil {
		l.cfg.Log.Warn("a launch left something behind", "instance", gone.Label().Instance, "error", err)
	}
}
