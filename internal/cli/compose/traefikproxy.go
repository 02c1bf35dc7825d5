package compose

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
)

// proxy is what a project has to say of Traefik.
type proxy struct {
	service     string // the service that is Traefik itself, if any
	middlewares labels // those of every service, since each router may use any
}

// findProxy collects the project's middlewares. It leaves out a Traefik that takes its routes from the labels, as the node does that.
func (pl *planner) findProxy() {
	for _, service := range pl.spec.ServiceNames() {
		s := pl.spec.Services[service]
		image, _, _ := strings.Cut(path.Base(s.Image), ":")
		settings := settingsOf(s)
		hasSocket := slices.ContainsFunc(s.Volumes, func(v types.ServiceVolumeConfig) bool { return path.Base(v.Source) == "docker.sock" })
		if image == "traefik" && (hasSocket || strings.Contains(settings, "providers.docker")) {
			pl.proxy.service = service
			pl.warnf("%s: left out, as the node does what the labels ask of Traefik, and gets the certificates", service)
			pl.checkProxy(s, settings)
		}
	}
	pl.proxy.middlewares = make(labels)
	for _, service := range pl.spec.ServiceNames() {
		maps.Copy(pl.proxy.middlewares, traefikLabels(pl.spec.Services[service]).under("http.middlewares"))
	}
}

// settingsOf returns Traefik's arguments and variables as one text in lower case, with the names as arguments have them.
func settingsOf(s types.ServiceConfig) string {
	settings := slices.Clone(s.Command)
	for variable, value := range s.Environment {
		if value != nil {
			settings = append(settings, strings.ReplaceAll(variable, "_", ".")+"="+*value)
		}
	}
	return strings.ToLower(strings.Join(settings, " "))
}

// checkProxy refuses whatever protection would be lost with the service that runs Traefik.
func (pl *planner) checkProxy(s types.ServiceConfig, settings string) {
	isConfigured := slices.ContainsFunc([]string{"middlewares", "configfile", "constraints"}, func(word string) bool { return strings.Contains(settings, word) })
	routers := traefikLabels(s).under("http.routers")
	hasOwnRoutes := slices.ContainsFunc(routers.names(), func(router string) bool {
		target := routers[router+".service"]
		return target != "" && !strings.HasSuffix(target, "@internal")
	})
	if isConfigured || hasOwnRoutes || slices.ContainsFunc(s.Volumes, isTraefikConfig) || len(s.Configs) > 0 {
		pl.refuse(Obstacle{Service: s.Name, Key: "config", Reason: "its own configuration may protect routes in ways that the other services' labels do not show"})
	}
	if !isPublic(s, settings) {
		pl.refuse(Obstacle{Service: s.Name, Key: "ports", Reason: "it is not published on every address, and the node serves every app on all of its own"})
	}
	if !strings.Contains(settings, "exposedbydefault=false") {
		return
	}
	for _, other := range pl.spec.Services {
		if traefikLabels(other)["enable"] == "" {
			maps.DeleteFunc(other.Labels, func(key, _ string) bool { return isTraefikLabel(key) })
		}
	}
}

// entryPointAddress matches the setting of a TCP entry point's address, and gives its name, host and port.
var entryPointAddress = regexp.MustCompile(`entrypoints\.([^. ]+)\.address[= ](\S*):(\d+)(?:/tcp)?(?: |$)`)

// isPublic reports whether Traefik has a usual entry point on every address of its machine, and none on a single address.
func isPublic(s types.ServiceConfig, settings string) bool {
	var numbers []string
	for _, found := range entryPointAddress.FindAllStringSubmatch(settings, -1) {
		name, host, number := found[1], found[2], found[3]
		if !publicEntryPoint.MatchString(name) {
			continue
		}
		if !isEveryAddress(host) {
			return false
		}
		numbers = append(numbers, number)
	}
	if len(numbers) == 0 {
		numbers = []string{"80", "443"}
	}
	isOpen := s.NetworkMode != ""
	for _, number := range numbers {
		published := slices.DeleteFunc(slices.Clone(s.Ports), func(p types.ServicePortConfig) bool { return fmt.Sprint(p.Target) != number })
		if len(published) > 0 && !slices.ContainsFunc(published, isOnEveryAddress) {
			return false
		}
		isOpen = isOpen || len(published) > 0
	}
	return isOpen
}

func isTraefikConfig(v types.ServiceVolumeConfig) bool {
	return slices.Contains([]string{".yml", ".yaml", ".toml"}, path.Ext(v.Target)) || path.Clean(v.Target) == "/etc/traefik"
}
