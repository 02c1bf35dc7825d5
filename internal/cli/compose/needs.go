package compose

import (
	"maps"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/torpor-host/torpor/internal/cli/detect"
	"github.com/torpor-host/torpor/internal/core/manifest"
)

// order lists the services to deploy, each after its dependencies, and notes what each asks of those. Services
// with no ports come first where there is a choice, since a database often has no depends_on that names it.
func (pl *planner) order() {
	for _, service := range pl.spec.ServiceNames() {
		switch s := pl.spec.Services[service]; {
		case s.GetScale() == 0:
			pl.warnf("%s: left out, as it has no replicas", service)
		case service != pl.proxy.service:
			pl.services[service] = pl.newConversion(service)
		}
	}
	visited := make(map[string]bool)
	var visit func(service string, path []string)
	visit = func(service string, path []string) {
		if n := slices.Index(path, service); n >= 0 {
			pl.refuse(Obstacle{Reason: "depends_on makes a cycle, " + strings.Join(append(path[n:], service), " -> ") + ": remove one of them"})
		}
		if visited[service] {
			return
		}
		visited[service] = true
		for _, dependency := range pl.services[service].dependencies() {
			visit(dependency, append(slices.Clip(path), service))
		}
		pl.ordered = append(pl.ordered, service)
	}
	for _, wantsEntries := range []bool{false, true} {
		for _, service := range slices.Sorted(maps.Keys(pl.services)) {
			if s := pl.services[service].service; wantsEntries == (len(s.Ports) > 0 || hasTraefikLabels(s)) {
				visit(service, nil)
			}
		}
	}
	for _, service := range pl.ordered {
		pl.services[service].markDependencies()
	}
}

// dependencies lists the services that this one depends on, among those to deploy.
func (c *conversion) dependencies() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.service.DependsOn)), func(service string) bool { return c.services[service] == nil })
}

func (c *conversion) markDependencies() {
	for _, service := range slices.Sorted(maps.Keys(c.service.DependsOn)) {
		how := c.service.DependsOn[service]
		dependency := c.services[service]
		if _, exists := c.spec.Services[service]; !exists && how.Required {
			c.refusef("depends_on."+service, "there is no such service, or its profile is not in COMPOSE_PROFILES")
		}
		if dependency == nil {
			continue
		}
		dependency.isDependedOn = true
		dependency.mustBeHealthy = dependency.mustBeHealthy || how.Condition == types.ServiceConditionHealthy
		if how.Condition == types.ServiceConditionCompletedSuccessfully {
			dependency.runsOnce = true
			c.app.Awaits = append(c.app.Awaits, dependency.app.Name)
		}
	}
}

// setNeeds has the service start after its dependencies. Docker waits only for their start, unless a condition says more.
// Here a service waits until they are ready, which saves many a crash. It does not for one that serves HTTP, whose
// readiness may depend on this service, as a proxy's does.
func (c *conversion) setNeeds() {
	needed := c.dependencies()
	if len(needed) > manifest.MaxNeeds {
		needed = c.withoutImplied(needed)
	}
	if c.ownIdle == manifest.Never.String() { // It runs while its project sleeps, and may use a database that it has not named.
		for _, service := range c.ordered {
			other := c.services[service]
			isStore := !other.isHTTP && len(other.dependencies()) == 0 && other.ownIdle != c.ownIdle && c.sharesNetworkWith(other)
			if isStore && !slices.Contains(needed, service) && len(needed) < manifest.MaxNeeds {
				needed = append(needed, service)
			}
		}
	}
	for _, service := range needed {
		dependency := c.services[service]
		n := need{App: dependency.app.Name, As: detect.Name(service)}
		if dependency.isHTTP && c.service.DependsOn[service].Condition == types.ServiceConditionStarted {
			n.Until = manifest.UntilStarted
		}
		c.doc.Needs = append(c.doc.Needs, n)
	}
}

// withoutImplied leaves out the dependencies that another one waits for, in any case, to be ready.
func (c *conversion) withoutImplied(needed []string) []string {
	implied := make(map[string]bool)
	for next := slices.Clone(needed); len(next) > 0; next = next[1:] {
		for _, service := range c.services[next[0]].dependencies() {
			if !implied[service] && !c.services[service].isHTTP {
				implied[service] = true
				next = append(next, service)
			}
		}
	}
	return slices.DeleteFunc(needed, func(service string) bool { return implied[service] })
}
