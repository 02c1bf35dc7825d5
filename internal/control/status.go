package control

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/catalog"
	"github.com/torpor-host/torpor/internal/lifecycle"
	"github.com/torpor-host/torpor/internal/logs"
	"github.com/torpor-host/torpor/internal/name"
	"github.com/torpor-host/torpor/internal/supervisor"
)

// failureLines is how much of a failed launch's output is shown with the failure.
const failureLines = 15

// Status is an instance at one moment. What is unknown is null.
type Status struct {
	Instance     name.Instance   `json:"instance"`
	App          name.App        `json:"app"`
	Channel      name.Channel    `json:"channel"`
	Hosts        []name.Host     `json:"hosts"`
	Node         string          `json:"node"`
	Phase        lifecycle.Phase `json:"phase"`
	Installed    name.Release    `json:"installed"`
	Serving      name.Release    `json:"serving"`
	Good         name.Release    `json:"good"`
	InFlight     int             `json:"in_flight"`
	Waiting      int             `json:"waiting"`
	IdleMS       *int64          `json:"idle_ms"`
	SleepsAt     *time.Time      `json:"sleeps_at"`
	NextWakeAt   *time.Time      `json:"next_wake_at"`
	URL          *string         `json:"url"`
	DataDir      string          `json:"data_dir"`
	AwakeBecause []Hold          `json:"awake_because"`
	Failure      *Failure        `json:"failure"`
}

// Hold is one reason why an instance is awake.
type Hold struct {
	Code   lifecycle.HoldCode `json:"code"`
	Detail string             `json:"detail"`
}

// Failure is a launch that did not start, or crashed.
type Failure struct {
	Instance name.Instance `json:"instance"`
	At       time.Time     `json:"at"`
	Release  name.Release  `json:"release"`
	Crashed  bool          `json:"crashed"` // it had been ready
	Detail   string        `json:"detail"`
	Output   []string      `json:"output,omitzero"` // its last lines; not in lists
}

// Summary says in a phrase what happened.
func (f *Failure) Summary() string {
	if f.Crashed {
		return f.Release.String() + " crashed: " + f.Detail
	}
	return f.Release.String() + " did not start: " + f.Detail
}

// Status returns one instance's status.
func (c *Control) Status(n name.Instance) (Status, error) {
	r, err := c.resolve(n)
	if err != nil {
		return Status{}, err
	}
	return c.describe(r, c.cfg.Supervisor.Observe(r), true), nil
}

// List returns, by name, the status of an app's instances, or of all if app is empty.
func (c *Control) List(app name.App) (iter.Seq[Status], error) {
	apps := c.cfg.Catalog.Apps()
	if app != "" {
		if !slices.Contains(apps, app) {
			return nil, errNoApp(app)
		}
		apps = []name.App{app}
	}
	return func(yield func(Status) bool) {
		for _, app := range apps {
			instances := c.cfg.Catalog.Instances(app)
			slices.SortFunc(instances, func(a, b *catalog.Instance) int { return cmp.Compare(a.Name, b.Name) })
			for _, i := range instances {
				if r, ok := c.cfg.Catalog.Resolve(i.Name); ok && !yield(c.describe(r, c.cfg.Supervisor.Observe(r), false)) {
					return
				}
			}
		}
	}, nil
}

func (c *Control) describe(r catalog.Resolved, o supervisor.Observation, withOutput bool) Status {
	state, in := o.State, o.Input
	s := Status{
		Instance: r.Name, App: r.Name.App(), Channel: r.Channel, Node: c.cfg.Node,
		Hosts: c.cfg.Site.Hosts(r.Instance, r.Release.Manifest), URL: c.cfg.Site.URL(r),
		Phase: state.Phase(), Installed: r.Release.Number, Serving: state.Serving(), Good: state.Facts.Good,
		InFlight: in.Traffic.InFlight, Waiting: in.Traffic.Waiting,
		DataDir: c.cfg.Workspace.DataDir(r.Name, r.ID), AwakeBecause: []Hold{},
		Failure: c.describeFailure(r, state.Facts.Failure, withOutput),
	}
	for _, h := range state.Holds(in) {
		if detail := state.Explain(h, in); detail != "" {
			s.AwakeBecause = append(s.AwakeBecause, Hold{Code: h.Code, Detail: detail})
		}
	}
	if !in.Timers.Due.IsZero() && !r.Stopped {
		s.NextWakeAt = new(in.Timers.Due.UTC())
	}
	if s.Phase != lifecycle.PhaseAwake {
		return s
	}
	s.IdleMS = new(int64(0))
	if s.InFlight == 0 {
		*s.IdleMS = in.Now.Sub(state.IdleSince(in)).Milliseconds()
	}
	if at, ok := state.SleepsAt(in); ok {
		s.SleepsAt = new(at.UTC())
	}
	return s
}

func (c *Control) describeFailure(r catalog.Resolved, f *lifecycle.Failure, withOutput bool) *Failure {
	if f == nil {
		return nil
	}
	d := &Failure{Instance: r.Name, At: f.At.UTC(), Release: f.Version.Release, Crashed: f.WasReady, Detail: f.Detail}
	if !withOutput {
		return d
	}
	c.cfg.Supervisor.FlushOutput(r.ID)
	lines, _ := c.cfg.Logs.Tail(r.ID, 10*failureLines) // The failure is worth telling without them.
	for _, line := range lines {
		if line.Launch == f.Launch && line.Source == logs.App {
			d.Output = append(d.Output, line.Text)
		}
	}
	d.Output = d.Output[max(0, len(d.Output)-failureLines):]
	return d
}
