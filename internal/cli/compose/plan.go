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
	Idle    time.Duration       // zero leaves the default
	Data    Choice              // Data applies to volumes that no record covers.
	Volumes []Volume            // Volumes lists the engine's volumes.
	Records map[name.App]Record // Records has the records of the apps that are deployed already.
}

// Plan is a project converted to apps.
type Plan struct {
	Project  string   `json:"project"`
	Apps     []App    `json:"apps"` // Each app comes after its dependencies.
	Warnings []string `json:"warnings"`
}

// App is one service, ready to deploy.
type App struct {
	Name      name.App `json:"app"`
	Service   string   `json:"service"`
	Context   string   `json:"context,omitempty"` // the directory to ship; empty for an image
	Text      string   `json:"manifest"`
	Variables []string `json:"variables"` // Variables has the names only, without values.

	Manifest *manifest.Manifest `json:"-"`
	// Set and Unset are the changes to the app's secrets, including [RecordVariable].
	Set   map[string]string `json:"-"`
	Unset []string          `json:"-"`
}

// Convert makes a valid manifest of every service, or returns an error.
func (p *Project) Convert(opts Options) (Plan, error) {
	plan := Plan{Project: p.spec.Name, Warnings: append([]string{}, p.warnings...)}
	for _, service := range p.spec.DisabledServiceNames() {
		plan.Warnings = append(plan.Warnings, service+": left out, as none of its profiles is in COMPOSE_PROFILES")
	}
	for _, job := range slices.Sorted(maps.Keys(p.spec.Jobs)) {
		plan.Warnings = append(plan.Warnings, "jobs."+job+": cannot be honoured")
	}
	if keys := p.otherTopKeys(); len(keys) > 0 {
		plan.Warnings = append(plan.Warnings, "cannot honour "+strings.Join(keys, ", "))
	}
	for _, service := range p.order() {
		if p.runsOnce(service) {
			plan.Warnings = append(plan.Warnings, fmt.Sprintf(
				"%s: left out, as depends_on.condition service_completed_successfully cannot be honoured: run its command with `torpor exec`", service))
			continue
		}
		c := conversion{project: p, service: p.spec.Services[service], opts: opts, earlier: opts.Records[p.app(service)]}
		app, err := c.convert()
		if err != nil {
			return Plan{}, fmt.Errorf("service %s: %w", service, err)
		}
		if i := slices.IndexFunc(plan.Apps, func(other App) bool { return other.Name == app.Name }); i >= 0 {
			return Plan{}, fault.Invalid.Errorf("services %s and %s would both be the app %s: rename one", plan.Apps[i].Service, service, app.Name)
		}
		plan.Apps, plan.Warnings = append(plan.Apps, app), append(plan.Warnings, c.warnings...)
	}
	if len(plan.Apps) == 0 {
		return Plan{}, fault.Invalid.Errorf("the project %s has no service to deploy: add one, or name a profile in COMPOSE_PROFILES", p.spec.Name)
	}
	return plan, nil
}
