package catalog

import (
	"slices"

	"github.com/torpor-host/torpor/internal/core/manifest"
)

// ProjectOf returns the project that an instance is, or is a service of. It reports false unless the
// project lists the service, so that no app gets into a project just by naming it.
func (c *Catalog) ProjectOf(r Resolved) (Resolved, bool) {
	m := r.Release.Manifest
	if m.Project == "" {
		return Resolved{}, false
	}
	project, exists := c.Resolve(m.ProjectOf(r.Name))
	return project, exists && (project.ID == r.ID || isServiceOf(r, project))
}

// Services returns a project's services that exist, each after those that it needs. It returns nil for any other instance.
func (c *Catalog) Services(project Resolved) (services []Resolved) {
	if !project.Release.Manifest.IsProject() {
		return nil
	}
	for _, need := range project.Release.Manifest.Needs {
		if r, exists := c.Resolve(need.For(project.Name)); exists && isServiceOf(r, project) {
			services = append(services, r)
		}
	}
	return services
}

// Borrowers returns the services that have a mount in an instance's data directory.
func (c *Catalog) Borrowers(lender Resolved) []Resolved {
	project, exists := c.ProjectOf(lender)
	if !exists {
		return nil
	}
	return slices.DeleteFunc(c.Services(project), func(service Resolved) bool {
		return !slices.ContainsFunc(service.Release.Manifest.Mounts, func(m manifest.Mount) bool { return m.App == lender.Name.App() })
	})
}

func isServiceOf(r, project Resolved) bool {
	return r.Release.Manifest.Project == project.Name.App() && project.Release.Manifest.HasService(r.Name.App()) &&
		r.IsPreview() == project.IsPreview() && r.Node == project.Node
}
