package compose

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// maxChain bounds how deep chains of middlewares may be nested.
const maxChain = 4

// knownSettings lists the settings of each kind of middleware that are honoured, or that change nothing that matters.
var knownSettings = map[string][]string{
	"basicauth":      {"users", "realm", "removeheader"},
	"ipallowlist":    {"sourcerange"},
	"ipwhitelist":    {"sourcerange"},
	"ratelimit":      {"average", "period", "burst"},
	"stripprefix":    {"prefixes", "forceslash"},
	"redirectscheme": {"scheme", "permanent", "port"},
	"redirectregex":  {"regex", "replacement", "permanent"},
	"forwardauth":    {"address", "authresponseheaders", "trustforwardheader", "maxresponsebodysize"},
	"chain":          {"middlewares"},
}

// addMiddlewares applies a list of middlewares to a router. key is the label that has the list, and within the chains that led to it.
func (c *conversion) addMiddlewares(r *router, key, names string, within []string) {
	for _, reference := range list(strings.ToLower(names)) {
		name := strings.TrimSuffix(reference, "@docker")
		own := c.proxy.middlewares.under(name)
		if len(own) == 0 {
			c.refuseLabel("http.middlewares."+name, "no label in the project says what it does, and it may be what protects the route")
		}
		if slices.Contains(within, name) || len(within) > maxChain {
			c.refuseLabel(key, "the chain has itself in it, or is nested too deeply")
			return
		}
		for _, kind := range own.names() {
			c.addMiddleware(r, "http.middlewares."+name+"."+kind, kind, own.under(kind), append(slices.Clip(within), name))
		}
	}
}

func (c *conversion) addMiddleware(r *router, key, kind string, settings labels, within []string) {
	known, isKnown := knownSettings[kind]
	if !isKnown {
		if kind != "compress" && kind != "retry" { // A visitor gets the same answer without these.
			c.refuseLabel(key, "cannot be honoured")
		}
		return
	}
	for _, setting := range slices.Sorted(maps.Keys(settings)) {
		if !slices.Contains(known, setting) {
			c.refuseLabel(key+"."+setting, "cannot be honoured")
		}
	}
	before := r.access
	switch kind {
	case "basicauth":
		r.access.BasicAuth = c.required(key+".users", settings["users"], before.BasicAuth != nil)
	case "ipallowlist", "ipwhitelist":
		r.access.Allow = c.required(key+".sourcerange", settings["sourcerange"], before.Allow != nil)
	case "forwardauth":
		if address := c.required(key+".address", settings["address"], before.ForwardAuth.URL != ""); address != nil {
			r.access.ForwardAuth.URL = c.authURL(key+".address", settings["address"])
			r.access.ForwardAuth.CopyHeaders = list(settings["authresponseheaders"])
		}
	case "ratelimit":
		c.addRate(r, key, settings)
	case "stripprefix":
		for _, prefix := range list(settings["prefixes"]) {
			r.stripped = append(r.stripped, strings.TrimSuffix(prefix, "/"))
		}
	case "redirectscheme":
		r.toHTTPS = settings["scheme"] == "https"
	case "redirectregex":
		c.addRedirects(r, key, settings)
	case "chain":
		c.addMiddlewares(r, key+".middlewares", settings["middlewares"], within)
	}
}

// required returns the items of a setting without which a middleware would protect nothing.
func (c *conversion) required(key, value string, isSecond bool) []string {
	items := list(value)
	if isSecond {
		c.refuseLabel(key, "a router has two of this kind, and an app can have one")
	}
	if len(items) == 0 {
		c.refuseLabel(key, "is missing or empty, which would leave the route open")
		return nil
	}
	return items
}

func (c *conversion) addRate(r *router, key string, settings labels) {
	text := cmp.Or(settings["period"], "1s")
	if _, err := strconv.Atoi(text); err == nil {
		text += "s"
	}
	period, badPeriod := time.ParseDuration(text)
	average, badAverage := strconv.Atoi(cmp.Or(settings["average"], "0"))
	burst, badBurst := strconv.Atoi(cmp.Or(settings["burst"], "1"))
	switch {
	case cmp.Or(badPeriod, badAverage, badBurst) != nil || period <= 0:
		c.refuseLabel(key, "its average, period or burst is not a number")
	case r.access.Rate.PerSecond != 0:
		c.refuseLabel(key, "a router has two of this kind, and an app can have one")
	case average > 0: // Otherwise Traefik sets no limit.
		r.access.Rate.PerSecond = float64(average) / period.Seconds()
		r.access.Rate.Burst = max(burst, 1)
	}
}

// authURL returns where the node finds an auth server. Traefik reaches a service by its name, and the node by its app's host.
func (c *conversion) authURL(key, address string) string {
	u, err := url.Parse(address)
	if err != nil || strings.ContainsAny(u.Hostname(), ".:") || u.Hostname() == "localhost" {
		return address // The manifest's check explains a bad address.
	}
	for _, service := range c.ordered {
		server := c.services[service]
		isNamed := slices.ContainsFunc(server.doc.Networks, func(n network) bool { return slices.Contains(n.Aliases, u.Hostname()) })
		if isNamed && server.isHTTP && (server.doc.Port == 0 || strconv.Itoa(server.doc.Port) == cmp.Or(u.Port(), "80")) {
			u.Scheme, u.Host = "http", string(server.app.Name)+"."+cmp.Or(c.opts.Domain, "localhost")
			return u.String()
		}
	}
	if !c.setsAccess("forward_auth") {
		c.refuseLabel(key, "%s is not the HTTP port of a service in the project: give access.forward_auth in x-torpor", u.Host)
	}
	return ""
}

// addRedirects turns a redirectregex into redirects of the router's routes. It tries the pattern on
// two addresses of each route. A redirect here must keep the rest of the address, as it is for both.
func (c *conversion) addRedirects(r *router, key string, settings labels) {
	pattern, err := regexp.Compile(settings["regex"])
	if err != nil {
		c.refuseLabel(key+".regex", "%v", err)
		return
	}
	status := http.StatusFound
	if isPermanent, _ := strconv.ParseBool(settings["permanent"]); isPermanent {
		status = http.StatusMovedPermanently
	}
	matched := false
	r.routes = slices.DeleteFunc(r.routes, func(found route) bool {
		var targets []string
		for _, rest := range []string{"/a", "/b/c.d?e=f"} {
			for _, scheme := range []string{"https://", "http://"} {
				if from := scheme + found.String() + rest; pattern.MatchString(from) {
					targets = append(targets, strings.TrimSuffix(pattern.ReplaceAllString(from, settings["replacement"]), rest))
					break
				}
			}
		}
		if len(targets) == 0 || found.host == "" {
			return false
		}
		matched = true
		if len(targets) != 2 || targets[0] != targets[1] || !strings.Contains(targets[0], "://") {
			c.refuseLabel(key, "a redirect here moves a whole route, and keeps the rest of the path")
			return false
		}
		r.redirects = append(r.redirects, redirect{From: found.String(), To: targets[0], Status: status})
		return true
	})
	if !matched {
		c.refuseLabel(key, "a redirect here moves a whole route, and this pattern matches none of the router's")
	}
}
