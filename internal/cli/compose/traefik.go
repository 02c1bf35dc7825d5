package compose

import (
	"cmp"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/torpor-host/torpor/internal/core/manifest"
)

// labels is some of Traefik's labels. Traefik ignores the case of their names, which are in lower case here.
type labels map[string]string

func isTraefikLabel(key string) bool { return strings.HasPrefix(strings.ToLower(key), "traefik.") }

// traefikLabels returns a service's labels for Traefik, without "traefik." in front. It returns none if they turn Traefik off.
func traefikLabels(s types.ServiceConfig) labels {
	all := make(labels)
	for key, value := range s.Labels {
		if isTraefikLabel(key) {
			all[strings.ToLower(key)[len("traefik."):]] = value
		}
	}
	if isEnabled, err := strconv.ParseBool(all["enable"]); err == nil && !isEnabled {
		return nil
	}
	return all
}

// hasTraefikLabels reports whether Traefik sends HTTP requests to a service.
func hasTraefikLabels(s types.ServiceConfig) bool {
	all := traefikLabels(s)
	isOnlyEnabled := all["enable"] != "" && len(all.under("tcp"))+len(all.under("udp"))+len(all.under("http.middlewares")) == 0
	return isOnlyEnabled || len(all.under("http.routers"))+len(all.under("http.services")) > 0
}

// under returns the labels below a prefix, without that prefix.
func (l labels) under(prefix string) labels {
	found := make(labels)
	for key, value := range l {
		if rest, isBelow := strings.CutPrefix(key, prefix+"."); isBelow {
			found[rest] = value
		}
	}
	return found
}

// names returns the distinct first parts of the labels' names, in order.
func (l labels) names() (names []string) {
	for key := range l {
		first, _, _ := strings.Cut(key, ".")
		names = append(names, first)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// list splits a label's value at its commas.
func list(value string) []string {
	return strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r == ' ' })
}

// routedPort returns the port to which the labels send requests, or zero.
func (c *conversion) routedPort() (number int) {
	services := traefikLabels(c.service).under("http.services")
	for _, service := range services.names() {
		key := service + ".loadbalancer.server.port"
		switch found, err := strconv.Atoi(services[key]); {
		case services[key] == "":
		case err != nil:
			c.refuseLabel("http.services."+key, "is not a number")
		case number != 0 && found != number:
			c.refuseLabel("http.services."+key, "an app serves HTTP on one port, and that is %d", number)
		default:
			number = found
		}
	}
	return number
}

func (c *conversion) refuseLabel(key, format string, args ...any) {
	c.refusef("traefik."+key, format, args...)
}

var (
	// knownLabel matches the labels that are honoured, or that the node has no use for.
	knownLabel = regexp.MustCompile(`^(enable|docker\.network|http\.middlewares\..*|` +
		`http\.routers\.[^.]+\.(rule|rulesyntax|middlewares|service|entrypoints|priority|tls|tls\.certresolver|tls\.domains.*|observability\..*)|` +
		`http\.services\.[^.]+\.loadbalancer\.(server\.(port|scheme)|passhostheader|healthcheck\..*|responseforwarding\..*))$`)
	// publicEntryPoint matches the usual names of the entry points on ports 80 and 443. Any other may be on a private network.
	publicEntryPoint = regexp.MustCompile(`(?i)^(web|https?|default|public)?[-_]?(secure|insecure|secured|tls|ssl)?$`)
	// secureEntryPoint matches the usual names of the entry point on port 443, and not "insecure".
	secureEntryPoint = regexp.MustCompile(`(?i)https|tls|ssl|(^|[^n])secure`)
)

// setRoutes turns Traefik's labels into hosts, redirects and access rules.
func (c *conversion) setRoutes() {
	all := traefikLabels(c.service)
	for _, key := range slices.Sorted(maps.Keys(all)) {
		switch value := strings.ToLower(all[key]); {
		case !knownLabel.MatchString(key), strings.HasSuffix(key, ".passhostheader") && value != "true":
			c.refuseLabel(key, "cannot be honoured")
		case strings.HasSuffix(key, ".server.scheme") && value == string(manifest.H2C):
			c.doc.Protocol = value
		case strings.HasSuffix(key, ".server.scheme") && value != "http":
			c.refuseLabel(key, "the node speaks plain HTTP to an app")
		case strings.HasSuffix(key, ".entrypoints") && slices.ContainsFunc(list(value), func(e string) bool { return !publicEntryPoint.MatchString(e) }):
			c.refuseLabel(key, "is %s, which may be private, and the node serves every app on all of its addresses: set access.allow in x-torpor", value)
		}
	}
	var routers []router
	for _, name := range all.under("http.routers").names() {
		routers = append(routers, c.readRouter(name, all.under("http.routers."+name)))
	}
	routers = c.withoutUpgrades(routers)
	for _, r := range routers {
		c.addRouter(r)
	}
	routers = slices.DeleteFunc(routers, func(r router) bool { return len(r.routes) == 0 && len(r.redirects) > 0 })
	for _, r := range routers {
		if !c.addAccess(r.access) {
			c.refusef("", "the routers %s and %s have different rules of one kind, and an app can have one", routers[0].name, r.name)
		} else if !reflect.DeepEqual(r.access, routers[0].access) {
			c.refuseLabel("http.routers."+r.name+".middlewares", "an app has the same access rules on all of its routes, and %s has others; "+
				"without this key, every rule applies to all, except as access.except in x-torpor says", routers[0].name)
		}
	}
	c.setStripping(routers)
	c.setPaths(routers)
	c.doc.Hosts = slices.DeleteFunc(c.doc.Hosts, func(host string) bool {
		return slices.ContainsFunc(c.doc.Redirects, func(r redirect) bool { return r.From == host })
	})
}

// router is one of Traefik's routers, with its middlewares.
type router struct {
	name      string
	routes    []route
	access    access
	stripped  []string // the prefixes that are stripped
	redirects []redirect
	toHTTPS   bool
	// The labels say that the router serves HTTPS, or that it serves only plain HTTP. They may say neither.
	hasTLS, isPlain bool
}

// withoutUpgrades leaves out each router that only sends visitors from HTTP to HTTPS on another router's routes. The node does that itself.
func (c *conversion) withoutUpgrades(routers []router) (kept []router) {
	isUpgrade := func(r router) bool {
		return r.toHTTPS && reflect.ValueOf(r.access).IsZero() && len(r.stripped)+len(r.redirects) == 0
	}
	others := slices.DeleteFunc(slices.Clone(routers), isUpgrade)
	for _, r := range routers {
		switch {
		case !isUpgrade(r) || !r.isServedBy(others, route.sharesHost):
			kept = append(kept, r)
		case r.isPlain || r.isServedBy(others, route.covers):
		case r.hasTLS:
			kept = append(kept, r)
		default:
			c.refuseLabel("http.routers."+r.name+".entrypoints", "is not set, so it is unclear whether the router serves its paths or only redirects them")
		}
	}
	return kept
}

// isServedBy reports whether, for each of a router's routes, another router redirects it or has one that matches.
func (r router) isServedBy(others []router, matches func(found, wanted route) bool) bool {
	return !slices.ContainsFunc(r.routes, func(wanted route) bool {
		return !slices.ContainsFunc(others, func(other router) bool {
			isRedirected := slices.ContainsFunc(other.redirects, func(moved redirect) bool { return moved.From == wanted.String() })
			return isRedirected || slices.ContainsFunc(other.routes, func(found route) bool { return matches(found, wanted) })
		})
	})
}

func (c *conversion) readRouter(name string, own labels) router {
	r := router{name: name}
	r.hasTLS = strings.EqualFold(own["tls"], "true") || len(own.under("tls")) > 0 || secureEntryPoint.MatchString(own["entrypoints"])
	r.isPlain = !r.hasTLS && own["entrypoints"] != ""
	key := "http.routers." + name
	routes, err := parseRule(own["rule"])
	if err != nil {
		c.refuseLabel(key+".rule", "%v", err)
	}
	r.routes = routes
	target := strings.TrimSuffix(strings.ToLower(own["service"]), "@docker")
	isOwn := slices.Contains(traefikLabels(c.service).under("http.services").names(), target)
	if target != "" && !isOwn && target != strings.ToLower(c.service.Name+"-"+c.spec.Name) { // Traefik makes up the latter name.
		c.refuseLabel(key+".service", "is %s, which is not this service", own["service"])
	}
	c.addMiddlewares(&r, key+".middlewares", own["middlewares"], nil)
	return r
}

func (c *conversion) addRouter(r router) {
	for _, found := range r.routes {
		if found.host != "" && !slices.Contains(c.doc.Hosts, found.String()) {
			c.doc.Hosts = append(c.doc.Hosts, found.String())
		}
	}
	for _, found := range r.redirects {
		if !slices.Contains(c.doc.Redirects, found) {
			c.doc.Redirects = append(c.doc.Redirects, found)
		}
	}
}

// addAccess applies a router's rules. It reports false if an earlier router has another rule of the same kind.
func (c *conversion) addAccess(a access) bool {
	own := &c.doc.Access
	return agree(&own.BasicAuth, a.BasicAuth) && agree(&own.Allow, a.Allow) && agree(&own.ForwardAuth, a.ForwardAuth) && agree(&own.Rate, a.Rate)
}

// agree sets a rule that is not set yet. It reports false if the rule is set to something else.
func agree[Rule any](present *Rule, wanted Rule) bool {
	if reflect.ValueOf(*present).IsZero() {
		*present = wanted
	}
	return reflect.ValueOf(wanted).IsZero() || reflect.DeepEqual(*present, wanted)
}

// setPaths limits the app's paths, if hosts cannot say what the rules do: for a Path, or for a path on any host.
// It also does so if every rule has a path, since the app's own host name would otherwise serve the rest.
func (c *conversion) setPaths(routers []router) {
	byHost, isNeeded, servesAll := make(map[string][]string), false, c.hasOwnHosts() || c.doc.StripPrefix
	for _, r := range routers {
		for _, found := range r.routes {
			isNeeded = isNeeded || found.isExact || found.host == "" && found.prefix != ""
			servesAll = servesAll || found.prefix == ""
			byHost[found.host] = append(byHost[found.host], cmp.Or(found.prefix, "/"))
			if !found.isExact {
				byHost[found.host] = append(byHost[found.host], found.prefix+"/*")
			}
		}
	}
	if !isNeeded && servesAll {
		return
	}
	distinct := func(paths []string) []string { return slices.Compact(slices.Sorted(slices.Values(paths))) }
	c.doc.Paths = distinct(slices.Concat(slices.Collect(maps.Values(byHost))...))
	for _, paths := range byHost {
		if isNeeded && !slices.Equal(distinct(paths), c.doc.Paths) {
			c.refuseLabel("http.routers."+routers[0].name+".rule", "with Path, or a path on any host, an app has the same paths on all of its hosts")
		}
	}
}

// setStripping sets strip_prefix, which applies to each of an app's routes that has a path.
func (c *conversion) setStripping(routers []router) {
	isStripped := func(r router, found route) bool { return slices.Contains(r.stripped, found.prefix) }
	for _, r := range routers {
		c.doc.StripPrefix = c.doc.StripPrefix || slices.ContainsFunc(r.routes, func(found route) bool { return isStripped(r, found) })
	}
	for _, r := range routers {
		for _, found := range r.routes {
			stripsOther := len(r.stripped) > 0 && (!isStripped(r, found) || found.host == "")
			if stripsOther || c.doc.StripPrefix && found.prefix != "" && !isStripped(r, found) {
				c.refuseLabel("http.routers."+r.name+".middlewares", "an app has the whole path of each of its routes stripped, or of none, and %s differs", found)
			}
		}
	}
}
