package compose

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/torpor-host/torpor/internal/cli/detect"
)

// order lists the services, each after its dependencies. The loader has already refused any cycle.
func (p *Project) order() (ordered []string) {
	var visit func(string)
	visit = func(service string) {
		if slices.Contains(ordered, service) {
			return
		}
		for _, dependency := range p.dependencies(service) {
			visit(dependency)
		}
		ordered = append(ordered, service)
	}
	for _, service := range p.spec.ServiceNames() {
		visit(service)
	}
	return ordered
}

// dependencies lists what a service needs. A service that runs once is not
// deployed, so its own dependencies are listed in its place.
func (p *Project) dependencies(service string) (all []string) {
	for dependency := range p.spec.Services[service].DependsOn {
		if p.runsOnce(dependency) {
			all = append(all, p.dependencies(dependency)...)
		} else if _, enabled := p.spec.Services[dependency]; enabled {
			all = append(all, dependency)
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// runsOnce reports whether another service waits for this one to end.
func (p *Project) runsOnce(service string) bool {
	for _, other := range p.spec.Services {
		if other.DependsOn[service].Condition == types.ServiceConditionCompletedSuccessfully {
			return true
		}
	}
	return false
}

func (p *Project) isNeeded(service string) bool {
	return slices.ContainsFunc(p.spec.ServiceNames(), func(other string) bool {
		return slices.Contains(p.dependencies(other), service)
	})
}

func (c *conversion) setNeeds() {
	needed := c.project.dependencies(c.service.Name)
	for _, sibling := range c.project.spec.ServiceNames() {
		names := c.namesOf(sibling)
		used := slices.IndexFunc(names, c.mentions)
		switch {
		case slices.Contains(needed, sibling):
			known := names[max(used, 0)]
			as := string(detect.Name(known))
			if !strings.EqualFold(as, known) {
				c.warnf("depends_on: %s cannot be a host name here: reach it as %s", known, as)
			}
			c.doc.Needs = append(c.doc.Needs, need{App: string(c.project.app(sibling)), As: as})
		case used >= 0 && sibling != c.service.Name:
			c.warnf("its environment or command mentions %s, which it cannot reach by name unless %s is in its depends_on", names[used], sibling)
		}
	}
}

// namesOf lists the names by which Compose lets this service reach another service. An app can
// use only one name for a dependency, so the likeliest name comes first.
func (c *conversion) namesOf(sibling string) (names []string) {
	for _, link := range c.service.Links {
		if alias, ok := strings.CutPrefix(link, sibling+":"); ok {
			names = append(names, alias)
		}
	}
	s := c.project.spec.Services[sibling]
	names = append(names, sibling, s.ContainerName, s.Hostname)
	for _, network := range slices.Sorted(maps.Keys(s.Networks)) {
		if config := s.Networks[network]; config != nil {
			names = append(names, config.Aliases...)
		}
	}
	return slices.DeleteFunc(names, func(n string) bool { return n == "" })
}

// mentions reports whether the service seems to use a name as a host name.
func (c *conversion) mentions(host string) bool {
	asHost := regexp.MustCompile(`(^|//|[@\s=,"'(])` + regexp.QuoteMeta(host) + `($|:\d|[/\s,;"')])`)
	for variable, value := range c.service.Environment {
		if value != nil && !isCredential.MatchString(variable) && asHost.MatchString(*value) {
			return true
		}
	}
	return slices.ContainsFunc(slices.Concat(c.service.Entrypoint, c.service.Command), asHost.MatchString)
}

// isCredential matches variables whose values often equal a service's name without being host names.
var isCredential = regexp.MustCompile(`(?i)(USER|USERNAME|PASS|PASSWORD|DATABASE|_DB|DB_NAME)$`)
