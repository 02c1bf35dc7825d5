package compose

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
)

// Options is what a conversion needs to know besides the project.
type Options struct {
	Idle        time.Duration       // zero leaves the last run's, or else the default
	Data        Choice              // Data applies to volumes that no record covers.
	Engine      *Engine             // nil if the engine was not asked
	Records     map[name.App]Record // Records has the records of the apps that are deployed already.
	Ignore      []string            // Ignore has the keys that the user can do without, each with or without its service in front.
	PublicPorts *bool               // PublicPorts publishes ports on every address, as Docker does. Nil keeps the earlier choice.
	IsPreview   bool
	Domain      string // the node's domain, in which each app has a host
	MaxBytes    int64  // MaxBytes bounds the files to ship; zero for no bound
	IsRemote    bool   // the node is on another machine
	Skip        string // a directory that is never shipped
}

// Plan is a project converted to apps.
type Plan struct {
	Project   string     `json:"project"`
	Own       App        `json:"project_app"` // the app that stands for the whole project
	Apps      []App      `json:"apps"`        // Each app comes after its dependencies.
	Warnings  []string   `json:"warnings"`
	Obstacles []Obstacle `json:"obstacles"`

	files *archive
}

// App is the project or one service, ready to deploy.
type App struct {
	Name      name.App `json:"app"`
	Service   string   `json:"service,omitempty"`
	Context   string   `json:"context,omitempty"` // the directory to ship; empty for an image
	Text      string   `json:"manifest"`
	Variables []string `json:"variables"` // Variables has the names only, without values.

	Manifest *manifest.Manifest `json:"-"` // nil if the text is not valid, which is an obstacle
	// Set and Unset are the changes to the app's secrets, including [RecordVariable].
	Set   map[string]string `json:"-"`
	Unset []string          `json:"-"`
	// Awaits lists the apps that must have run to their end before this one starts.
	Awaits     []name.App `json:"-"`
	AlwaysPull bool       `json:"-"`
}

// Obstacle is something in a project that cannot be honoured.
type Obstacle struct {
	Service string `json:"service,omitempty"`
	// Key names the obstacle for `--ignore`. It is empty if the project cannot do without it.
	Key    string `json:"key,omitempty"`
	Reason string `json:"reason"`
}

func (o Obstacle) String() string {
	return strings.Join(slices.DeleteFunc([]string{o.Service, o.Key, o.Reason}, func(part string) bool { return part == "" }), ": ")
}

// isNamedBy reports whether a value of --ignore names the obstacle, or a key that it is under.
func (o Obstacle) isNamedBy(key string) bool {
	isUnder := func(full string) bool { return full == key || strings.HasPrefix(full, key+".") }
	return o.Key != "" && (isUnder(o.Key) || key != o.Service && isUnder(o.Service+"."+o.Key))
}

// Err returns an error that lists every obstacle, or nil if there is none.
func (p *Plan) Err() error {
	if len(p.Obstacles) == 0 {
		return nil
	}
	lines := []string{"the project cannot be deployed as it is written:"}
	example := ""
	for _, o := range p.Obstacles {
		lines = append(lines, "  "+o.String())
		if example == "" && o.Key != "" {
			example = strings.TrimPrefix(o.Service+"."+o.Key, ".")
		}
	}
	if example != "" {
		lines = append(lines, "To deploy without a key, name it, as in --ignore "+manifest.Quote(example))
	}
	return fault.Invalid.Errorf("%s", strings.Join(lines, "\n"))
}

// planner is the state of one call to [Project.Convert].
type planner struct {
	*Project
	opts    Options
	plan    Plan
	earlier Record // the project's record from the last run
	record  Record

	proxy    proxy
	ordered  []string               // the services to deploy, each after its dependencies
	services map[string]*conversion // by name
}

// Convert makes a manifest of the project and of every service. The plan can be deployed only if [Plan.Err] is nil.
func (p *Project) Convert(opts Options) *Plan {
	pl := &planner{Project: p, opts: opts, earlier: opts.Records[p.App()], services: make(map[string]*conversion)}
	pl.plan = Plan{Project: p.spec.Name, Warnings: append([]string{}, p.warnings...), Obstacles: []Obstacle{}, files: newArchive(opts.Skip)}
	pl.beginRecord()
	for _, service := range p.spec.DisabledServiceNames() {
		pl.warnf("%s: left out, as none of its profiles is in COMPOSE_PROFILES", service)
	}
	for _, job := range slices.Sorted(maps.Keys(p.spec.Jobs)) {
		pl.refuse(Obstacle{Key: "jobs." + job, Reason: "cannot be honoured: give a service a schedule in x-torpor"})
	}
	pl.findProxy()
	pl.order()
	pl.checkNetworks()
	// Each pass may use what the passes before it have found out about the other services.
	for _, pass := range []func(*conversion){(*conversion).describe, (*conversion).connect, (*conversion).relate} {
		for _, service := range pl.ordered {
			pass(pl.services[service])
		}
	}
	if err := pl.plan.files.scan(opts.MaxBytes); err != nil {
		pl.refuse(Obstacle{Reason: err.Error()})
	}
	for _, service := range pl.ordered {
		pl.add(pl.services[service].finish())
	}
	if len(pl.ordered) == 0 {
		pl.refuse(Obstacle{Reason: "it has no service to deploy: add one, or name a profile in COMPOSE_PROFILES"})
	}
	if pl.opts.IsRemote && !pl.opts.IsPreview && pl.opts.Data != Fresh && len(pl.opts.Records) == 0 && len(pl.record.Owners) > 0 {
		pl.warnf("its volumes start empty; to use those that Docker has on the node's machine, run this there with --adopt-volumes")
	}
	pl.plan.Own = pl.ownApp()
	return &pl.plan
}

func (pl *planner) warnf(format string, args ...any) {
	pl.plan.Warnings = append(pl.plan.Warnings, fmt.Sprintf(format, args...))
}

// refuse adds an obstacle, unless the user can do without its key.
func (pl *planner) refuse(o Obstacle) {
	if !slices.ContainsFunc(pl.opts.Ignore, o.isNamedBy) && !slices.Contains(pl.plan.Obstacles, o) {
		pl.plan.Obstacles = append(pl.plan.Obstacles, o)
	}
}

func (pl *planner) add(app App) {
	if n := slices.IndexFunc(pl.plan.Apps, func(other App) bool { return other.Name == app.Name }); n >= 0 {
		pl.refuse(Obstacle{Reason: fmt.Sprintf("services %s and %s would both be the app %s: rename one", pl.plan.Apps[n].Service, app.Service, app.Name)})
	}
	pl.plan.Apps = append(pl.plan.Apps, app)
}

// ownApp returns the app that stands for the project.
func (pl *planner) ownApp() App {
	doc := document{Name: pl.App(), Project: pl.App(), Files: pl.plan.files.list()}
	canWake, mustStay := false, false
	for _, app := range pl.plan.Apps {
		doc.Needs = append(doc.Needs, need{App: app.Name})
		if m := app.Manifest; m != nil {
			canWake = canWake || m.HasHosts() || len(m.Schedules) > 0 || slices.ContainsFunc(m.TCP, func(t manifest.TCP) bool { return t.Publish != "" })
			mustStay = mustStay || m.Sleep.Idle == manifest.Never && pl.services[app.Service].ownIdle == ""
			// A service's replication must not leave out the files that it shares.
			doc.Data.Replicate = doc.Data.Replicate || m.Data.Replicate && slices.Contains(m.Lenders(), manifest.Need{App: pl.App()})
		}
	}
	if !canWake || mustStay {
		doc.Sleep.Idle = manifest.Never.String()
	}
	pl.endRecord()
	app := App{Name: doc.Name, Variables: []string{}, Set: map[string]string{RecordVariable: pl.record.String()}}
	own, err := extensionOf(pl.spec.Extensions)
	if err == nil {
		app.Text, app.Manifest, err = doc.render(withoutName(own))
	}
	if err != nil && len(pl.plan.Obstacles) == 0 { // Otherwise it may only follow from those.
		pl.refuse(Obstacle{Reason: reasonOf(err)})
	}
	return app
}

// withoutName returns the keys of x-torpor that are not in the document already.
func withoutName(own table) table {
	delete(own, "name")
	return own
}

// reasonOf returns a manifest's error without the line, which is that of a text that the user has not seen.
func reasonOf(err error) string {
	if rest, isOfManifest := strings.CutPrefix(err.Error(), manifestName); isOfManifest {
		_, reason, _ := strings.Cut(rest, ": ")
		return "in its manifest, " + reason
	}
	return err.Error()
}
