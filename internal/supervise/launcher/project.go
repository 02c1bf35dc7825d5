package launcher

import (
	"errors"
	"fmt"

	"github.com/torpor-host/torpor/internal/data/datadir"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/supervise/supervisor"
)

// joinProject wakes a service's project, and prepares the other instances' data that the service mounts.
// For the launch of a project, it copies the project's files. It comes after useData.
func (p *launch) joinProject() (err error) {
	if p.manifest().IsProject() {
		return p.copyFiles(p.Resolved)
	}
	if err := p.cfg.Needs.Join(p.wanted, p.Resolved); err != nil {
		return err
	}
	if p.lenders, err = p.cfg.Needs.Lenders(p.Resolved); err != nil {
		return err
	}
	for _, lender := range p.lenders {
		unuse, err := p.cfg.Data.Use(p.wanted, lender, 0)
		if errors.Is(err, datadir.ErrRestore) {
			return supervisor.InfraError{Err: err}
		}
		if err != nil {
			return err
		}
		p.alsoUnuse(unuse)
		if err := p.copyFiles(lender); err != nil {
			return err
		}
	}
	return nil
}

// adoptLenders counts a launch that is running already as using the other instances' data that it mounts.
func (p *launch) adoptLenders() (err error) {
	p.lenders, err = p.cfg.Needs.Lenders(p.Resolved)
	for _, lender := range p.lenders {
		p.alsoUnuse(p.cfg.Data.Adopt(lender))
	}
	return err
}

func (p *launch) alsoUnuse(unuse func()) {
	before := p.unuseData
	p.unuseData = func() {
		unuse()
		before()
	}
}

// copyFiles brings the files in a project's data up to its release. The project's launch and those of
// its services start at the same time, so each calls this, and the first does the work.
func (p *launch) copyFiles(project catalog.Resolved) error {
	if len(project.Release.Manifest.Files) == 0 {
		return nil
	}
	defer p.cfg.ReleaseCache.Pin(project.Release)()
	if err := p.cfg.ReleaseCache.Fetch(p.wanted, project.Release); err != nil {
		return supervisor.InfraError{Err: err}
	}
	conflicts, err := p.cfg.Workspace.CopyFiles(project)
	if err != nil {
		return fmt.Errorf("copy the files of %s: %w", project.Name, err)
	}
	if project.ID == p.Resolved.ID && p.isFirstRun() {
		for _, conflict := range conflicts {
			p.output.fromNode(conflict)
			p.Warn(conflict)
		}
	}
	return nil
}

// launchesOfServices returns the launches of every service of a project, or of the project that a service is in.
func (l *Launcher) launchesOfServices(r catalog.Resolved) (all []*launch) {
	for _, service := range l.cfg.Needs.Services(r) {
		all = append(all, l.launchesOf(service.ID)...)
	}
	return all
}
