package compose

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/torpor-host/torpor/internal/core/fault"
)

// converted lists the keys that a conversion honours or has its own warning for. Every other key
// is reported, so a key that Compose adds later cannot be dropped silently.
var converted = strings.Fields(`
	build.args build.context build.dockerfile build.target command configs cpus depends_on deploy.resources.limits.cpus
	deploy.resources.limits.memory deploy.resources.limits.pids devices entrypoint env_file environment
	expose healthcheck.disable healthcheck.test image links mem_limit pids_limit ports profiles restart
	secrets shm_size stop_grace_period stop_signal user volumes working_dir`)

// harmlessBuild lists the build keys that can be dropped with a warning,
// because the image is the same without them.
var harmlessBuild = strings.Fields(`
	cache_from cache_to extra_hosts isolation labels network no_cache provenance pull sbom shm_size tags ulimits`)

// changesWhatRuns reports whether dropping a key would build or run something other than was written.
func changesWhatRuns(key string) bool {
	if within, ok := strings.CutPrefix(key, "build."); ok {
		return !slices.Contains(harmlessBuild, within)
	}
	return slices.Contains([]string{"post_start", "pre_start", "pre_stop", "provider", "runtime"}, key)
}

func (c *conversion) nameOtherKeys() error {
	s := c.service
	if config, ok := s.Networks["default"]; ok && config == nil && len(s.Networks) == 1 {
		s.Networks = nil // The loader added the default network.
	}
	text, err := json.Marshal(s)
	if err != nil {
		return fmt.Errorf("list its keys: %w", err)
	}
	var tree map[string]any
	if err := json.Unmarshal(text, &tree); err != nil {
		return fmt.Errorf("list its keys: %w", err)
	}
	others := otherKeys("", tree)
	if at := slices.IndexFunc(others, changesWhatRuns); at >= 0 {
		remedy := "remove it"
		if strings.HasPrefix(others[at], "build.") {
			remedy = "remove it, or run `docker compose build` and put the image's name in place of build"
		}
		return fault.Invalid.Errorf("%s cannot be honoured, and without it something else would be built or run: %s", others[at], remedy)
	}
	if len(others) > 0 {
		c.warnf("cannot honour %s", strings.Join(others, ", "))
	}
	return nil
}

// otherTopKeys returns the project's network and volume keys that no service's warning covers.
func (p *Project) otherTopKeys() (keys []string) {
	for network, config := range p.spec.Networks {
		if config.Name == p.spec.Name+"_default" {
			config.Name = "" // The loader added this name.
		}
		if network != "default" || !reflect.ValueOf(config).IsZero() {
			keys = append(keys, "networks."+network)
		}
	}
	for volume, config := range p.spec.Volumes {
		if len(config.Labels) > 0 {
			keys = append(keys, "volumes."+volume+".labels")
		}
	}
	slices.Sort(keys)
	return keys
}

func otherKeys(prefix string, tree map[string]any) (others []string) {
	for _, child := range slices.Sorted(maps.Keys(tree)) {
		key := prefix + child
		table, isTable := tree[child].(map[string]any)
		partly := slices.ContainsFunc(converted, func(k string) bool { return strings.HasPrefix(k, key+".") })
		switch {
		case tree[child] == nil, isTable && len(table) == 0, slices.Contains(converted, key):
		case isTable && partly:
			others = append(others, otherKeys(key+".", table)...)
		default:
			others = append(others, key)
		}
	}
	return others
}
