package compose

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
)

// conversion turns one service into an app.
type conversion struct {
	*planner
	service types.ServiceConfig
	own     table  // the manifest keys in x-torpor
	ownIdle string // the value of sleep.idle there
	before  Record // the service's record from the last run

	// The dependents of the service say these things of it.
	isDependedOn, runsOnce, mustBeHealthy bool

	app     App
	doc     document
	after   Record
	isHTTP  bool
	shipped []string // the paths in the project's archive that it mounts
}

func (pl *planner) newConversion(service string) *conversion {
	app := pl.app(service)
	before, exists := pl.opts.Records[app]
	if !exists && pl.opts.Data == Unchosen { // After a removal, a flag may change the choice.
		before = Record{Project: pl.App(), Volumes: pl.earlier.Adopted[app]}
	}
	c := &conversion{planner: pl, service: pl.spec.Services[service], before: before}
	c.app = App{Name: app, Service: service, Set: make(map[string]string)}
	c.doc = document{Name: app, Project: pl.App(), PlainEnv: new(false)} // A service gets exactly the environment in its Compose file.
	c.after = Record{Project: pl.App()}
	var err error
	if c.own, err = extensionOf(c.service.Extensions); err != nil {
		c.refusef("", "%v", err)
	}
	if _, isSet := c.own["project"]; isSet {
		c.refusef("", "%s sets project, which `torpor compose` sets itself: remove it", extensionKey)
	}
	c.ownIdle, _ = lookUp[string](c.own, "sleep", "idle")
	return c
}

// refusef adds an obstacle. key is empty if the service cannot be deployed without it.
func (c *conversion) refusef(key, format string, args ...any) {
	c.refuse(Obstacle{Service: c.service.Name, Key: key, Reason: fmt.Sprintf(format, args...)})
}

func (c *conversion) notef(format string, args ...any) {
	c.warnf("%s: %s", c.service.Name, fmt.Sprintf(format, args...))
}

// describe converts what concerns the service alone.
func (c *conversion) describe() {
	c.setSource()
	c.setProcess()
	c.setOptions()
	c.setLimits()
	c.setVariables()
	c.setMounts()
	c.setNetworks()
	c.setPorts()
	c.refuseOtherKeys()
}

// connect converts what depends on which services serve HTTP.
func (c *conversion) connect() {
	c.setRoutes()
	c.setReady()
	c.setNeeds()
}

// relate converts what depends on the other services' needs.
func (c *conversion) relate() {
	c.setIdle()
	c.setSwap()
}

func (c *conversion) setVariables() {
	for _, variable := range slices.Sorted(maps.Keys(c.service.Environment)) {
		value := c.service.Environment[variable]
		if value == nil {
			continue
		}
		switch err := name.CheckVariable(variable, *value); {
		case err != nil:
			c.refusef("environment."+variable, "%v", err)
		case variable == RecordVariable:
			c.refusef("environment."+variable, "torpor sets it itself")
		case variable == manifest.DataVariable: // The node checks this variable before it has the secrets.
			c.doc.Env.DataDir = value
		default:
			c.app.Set[variable] = *value
		}
	}
}

// setIdle gives a service its idle window. One that no visitor reaches gets the longest of the others', so
// that it does not keep the project awake any longer than they do, after a deploy or a command has woken it.
func (c *conversion) setIdle() {
	usual := ""
	if c.record.Idle != 0 {
		usual = c.record.Idle.String()
	}
	if len(c.doc.UDP) > 0 || c.doc.Container.Network == manifest.HostNetwork && !c.isHTTP {
		return // It never sleeps.
	}
	c.doc.Sleep.Idle = usual
	if c.isEntry() {
		return
	}
	var longest manifest.Duration
	for _, other := range c.services {
		var idle manifest.Duration
		if other.isEntry() && (idle.UnmarshalText([]byte(cmp.Or(other.ownIdle, usual))) != nil || idle == manifest.Never) {
			return
		}
		longest = max(longest, idle)
	}
	if longest > 0 {
		c.doc.Sleep.Idle = longest.String()
	}
}

// isEntry reports whether visitors reach the service through the node.
func (c *conversion) isEntry() bool {
	return c.isHTTP || slices.ContainsFunc(c.doc.TCP, func(p port) bool { return p.Publish != "" })
}

// setSwap has a service that others may reach by name stop before its next release starts. It then keeps its address, which a
// proxy such as nginx looks up only once, and nobody connects to a container that is not ready. Any HTTP service may be such a proxy.
func (c *conversion) setSwap() {
	_, hasOwnScale := c.own["scale"]
	mayBeProxied := slices.ContainsFunc(c.ordered, func(service string) bool {
		other := c.services[service]
		return other != c && other.isHTTP && c.sharesNetworkWith(other)
	})
	switch {
	case c.doc.Scale.Min > 1 || hasOwnScale:
		c.doc.Deploy.Swap = manifest.SwapOverlap
	case c.isDependedOn || !c.isHTTP || mayBeProxied:
		c.doc.Deploy.Swap = manifest.SwapHold
	}
}

func (c *conversion) finish() App {
	app := c.app
	app.Variables = append([]string{}, slices.Sorted(maps.Keys(app.Set))...)
	app.Unset = slices.DeleteFunc(slices.Clone(c.before.Variables), func(v string) bool { return slices.Contains(app.Variables, v) })
	c.after.Variables = app.Variables
	c.after.Files = c.plan.files.digest(c.shipped)
	app.Set[RecordVariable] = c.after.String()
	if _, hasCheck := lookUp[string](c.own, "ready", "check"); hasCheck {
		c.doc.Ready.Command, c.doc.Ready.Image = nil, false
	}
	var err error
	app.Text, app.Manifest, err = c.doc.render(withoutName(c.own))
	if err != nil && (c.doc.Image != "" || c.doc.Dockerfile != "") { // Otherwise the obstacle is known already.
		c.refusef("", "%s", reasonOf(err))
	}
	return app
}
