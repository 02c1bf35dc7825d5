package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/torpor-host/torpor/internal/cli/compose"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/runner/docker"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/store/bundle"
)

// composed is what `torpor compose --json` prints.
type composed struct {
	Project   string           `json:"project"`
	Apps      []types.Promoted `json:"apps"` // the services that were deployed
	Unchanged []name.App       `json:"unchanged"`
	Warnings  []string         `json:"warnings"`
}

// part is the project's own app, or one of its services, on its way through a deploy.
type part struct {
	compose.App
	instance name.Instance
	source   source
	digest   string
	compared types.Compared
	release  name.Release // zero unless a new release is to be promoted
	promoted types.Promoted
}

// deployProject deploys what has changed in a project. Nothing is promoted until everything has been checked and built.
func (r *composing) deployProject(ctx context.Context, project *compose.Project) error {
	if err := r.readRecords(ctx, project.App(), project.Apps()); err != nil {
		return err
	}
	site, err := r.node.Compare(ctx, project.App(), types.Comparison{Preview: r.preview})
	if err != nil {
		return err
	}
	r.opts.Domain, r.opts.MaxBytes = site.Domain, site.MaxBytes
	plan := project.Convert(r.opts)
	r.warn(plan.Warnings)
	checkDockerfiles(plan)

	scratch, err := os.MkdirTemp("", "torpor-compose-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	parts, err := r.compare(ctx, plan, scratch)
	for _, p := range parts {
		if err == nil {
			err = r.ship(ctx, p)
		}
	}
	if err != nil {
		return fmt.Errorf("%w\nNothing was deployed", err)
	}
	if err := r.promoteAll(ctx, parts); err != nil {
		return err
	}
	result := composed{Project: plan.Project, Apps: []types.Promoted{}, Unchanged: []name.App{}, Warnings: plan.Warnings}
	for _, p := range parts[1:] {
		if p.release == 0 {
			result.Unchanged = append(result.Unchanged, p.Name)
		} else {
			result.Apps = append(result.Apps, p.promoted)
		}
	}
	return show(r.cli, result, func() {
		if len(result.Unchanged) > 0 {
			r.out.linef("unchanged: %s", join(result.Unchanged))
		}
	})
}

// checkDockerfiles adds an obstacle for each Dockerfile that is missing or cannot be built.
func checkDockerfiles(plan *compose.Plan) {
	for _, app := range plan.Apps {
		if app.Context == "" || app.Manifest == nil {
			continue
		}
		if err := docker.CheckDockerfile(app.Context, app.Manifest.Dockerfile.Path()); err != nil {
			plan.Obstacles = append(plan.Obstacles, compose.Obstacle{Service: app.Service, Reason: "build: " + err.Error()})
		}
	}
}

// compare asks the node about each app, and returns an error that lists its refusals with the plan's other obstacles.
// The project's own app is the first of the parts.
func (r *composing) compare(ctx context.Context, plan *compose.Plan, scratch string) (parts []*part, err error) {
	files, empty := filepath.Join(scratch, "files"), filepath.Join(scratch, "empty")
	if err := errors.Join(os.Mkdir(files, 0o700), os.Mkdir(empty, 0o700)); err != nil {
		return nil, err
	}
	isSound := plan.Err() == nil
	if isSound {
		if err := plan.WriteFiles(files); err != nil {
			return nil, err
		}
	}
	for _, app := range append([]compose.App{plan.Own}, plan.Apps...) {
		if app.Manifest == nil {
			continue
		}
		p := &part{App: app, source: source{dir: app.Context, manifest: app.Manifest, generated: []byte(app.Text)}}
		if app.Manifest.IsProject() {
			p.source.dir = files
		} else if app.Context == "" {
			p.source.dir = empty
		}
		if p.instance, err = r.instance(app.Name); err == nil && isSound {
			p.digest, err = r.digestOf(p.source)
		}
		if err == nil {
			err = r.ask(ctx, p)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", app.Name, err)
		}
		for _, refusal := range p.compared.Refusals {
			plan.Obstacles = append(plan.Obstacles, compose.Obstacle{Service: app.Service, Reason: refusal})
		}
		parts = append(parts, p)
	}
	return parts, plan.Err()
}

func (r *composing) digestOf(s source) (string, error) {
	opts, err := r.packOptions(s)
	if err != nil {
		return "", err
	}
	summary, _, err := bundle.Pack(io.Discard, s.dir, opts)
	return summary.Digest, err
}

func (r *composing) ask(ctx context.Context, p *part) (err error) {
	p.compared, err = r.node.Compare(ctx, p.Name, types.Comparison{Manifest: p.Text, Digest: p.digest, Preview: r.preview})
	return err
}

// isUnchanged reports whether an app has what this run would give it, and that has not failed.
func (r *composing) isUnchanged(p *part) bool {
	now := r.deployed[p.Name]
	if now.status == nil || !p.compared.IsInstalled || now.status.Halt != nil || now.status.Phase == lifecycle.PhaseDown {
		return false
	}
	current := 0
	for _, v := range now.variables {
		value, isSet := p.Set[v.Name]
		if slices.Contains(p.Unset, v.Name) || isSet && (v.Staged || *v.Value != value) {
			return false
		}
		if isSet {
			current++
		}
	}
	return current == len(p.Set)
}

// ship makes a release of an app, unless it is unchanged.
func (r *composing) ship(ctx context.Context, p *part) error {
	if r.isUnchanged(p) && !r.pull && !p.AlwaysPull {
		return nil
	}
	to, buildScope := types.Shipment{Channel: name.Stable, Commit: p.source.commit(ctx)}, p.instance
	if r.preview != "" {
		to.Channel, to.Preview, buildScope = "", p.instance, p.Name.Previews()
	}
	forBuild := types.EnvChange{Set: make(map[string]string), Stage: true}
	for _, item := range p.Manifest.BuildSecrets {
		if variable := manifest.ParseBuildSecret(item).Variable; slices.Contains(p.Variables, variable) {
			forBuild.Set[variable] = p.Set[variable]
		}
	}
	if len(forBuild.Set) > 0 {
		if _, err := r.node.ChangeEnv(ctx, buildScope, forBuild); err != nil {
			return fmt.Errorf("%s: %w", p.Name, err)
		}
	}
	release, err := r.upload(ctx, r.node, p.source, to)
	if err == nil {
		err = r.ask(ctx, p) // The build may have given the same image.
	}
	if err != nil {
		return fmt.Errorf("%s: %w", p.Name, err)
	}
	if !r.isUnchanged(p) {
		p.release = release.Release
	}
	return nil
}

// promoteAll promotes the new releases, and watches them. They start together, as a service may need another without saying
// so. But a service that is running already is left to run until the one-shot services that it awaits have succeeded.
func (r *composing) promoteAll(ctx context.Context, parts []*part) error {
	var pending []*part
	for _, p := range parts {
		awaitsPending := slices.ContainsFunc(pending, func(other *part) bool { return slices.Contains(p.Awaits, other.Name) })
		if p.release != 0 && awaitsPending && r.deployed[p.Name].status != nil {
			if err := r.watchAll(ctx, pending); err != nil {
				return describeStop(err, parts)
			}
			pending = nil
		}
		if err := r.promote(ctx, p); err != nil {
			return describeStop(fmt.Errorf("%s: %w", p.Name, err), parts)
		}
		if p.release != 0 {
			pending = append(pending, p)
		}
	}
	return describeStop(r.watchAll(ctx, pending), parts)
}

// promote promotes an app's new release, if it has one. An unchanged preview is promoted again, which only renews its time.
func (r *composing) promote(ctx context.Context, p *part) (err error) {
	env := types.EnvChange{Set: p.Set, Unset: p.Unset}
	promotion := types.Promotion{Release: p.release, IfNewest: true}
	isNew := r.deployed[p.Name].status == nil
	switch {
	case r.preview != "":
		if p.release == 0 {
			promotion = types.Promotion{Release: r.deployed[p.Name].status.Installed, NoWake: true}
		}
		p.promoted, err = r.node.Preview(ctx, p.instance, types.Preview{Promotion: promotion, TTL: manifest.Duration(r.ttl), Env: &env})
	case p.release != 0:
		env.Stage = true
		promotion.ReuseData = isNew && r.reuseData && p.compared.HasKeptData
		if _, err = r.node.ChangeEnv(ctx, p.instance, env); err == nil {
			p.promoted, err = r.node.Promote(ctx, p.Name, name.Stable, promotion)
		}
	}
	return err
}

// watchAll watches each part to the end of its deploy, and returns every failure.
func (r *composing) watchAll(ctx context.Context, parts []*part) (err error) {
	for _, p := range parts {
		teller := *r.cli
		if r.json { // With --json, standard output gets only the one document at the end.
			teller.json, teller.out = false, r.progress
		}
		err = errors.Join(err, teller.follow(ctx, r.node, p.promoted, &following{channel: p.promoted.Channel, timeout: r.timeout}))
	}
	return err
}

// describeStop adds to an error which of a project's apps were not tried.
func describeStop(err error, parts []*part) error {
	if err == nil {
		return nil
	}
	var untried []name.App
	for _, p := range parts {
		if p.release != 0 && p.promoted.Release == 0 {
			untried = append(untried, p.Name)
		}
	}
	if len(untried) > 0 {
		err = fmt.Errorf("%w\nNot deployed: %s", err, join(untried))
	}
	if own := parts[0]; own.promoted.Release > 1 && len(own.Manifest.Files) > 0 && own.instance.IsDefault() {
		err = fmt.Errorf("%w\nThe files that services mount may have changed too; `torpor rollback %s` brings back the earlier ones", err, own.Name)
	}
	return fmt.Errorf("%w\nRun `torpor compose` again when that is fixed", err)
}
