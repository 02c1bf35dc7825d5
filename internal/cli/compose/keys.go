package compose

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// honoured lists the keys that a conversion reads. Any key that is neither here nor harmless
// is an obstacle, so a key that Compose adds later cannot be dropped silently.
var honoured = strings.Fields(`
	build.args build.context build.dockerfile build.dockerfile_inline build.platforms build.secrets build.target cap_add cap_drop command
	configs container_name cpus depends_on deploy.replicas deploy.resources.limits.cpus deploy.resources.limits.memory
	deploy.resources.limits.pids deploy.restart_policy devices dns dns_opt dns_search domainname entrypoint env_file environment expose
	extra_hosts group_add healthcheck hostname image init label_file labels links logging mem_limit network_mode networks pids_limit platform
	ports privileged profiles pull_policy read_only restart scale secrets security_opt shm_size stdin_open stop_grace_period stop_signal
	sysctls tmpfs tty ulimits user volumes working_dir`)

// harmless lists the keys without which the same program runs, with the same protection. They
// are metadata, hints to a scheduler, settings of caches, or for Swarm or `docker compose watch`.
var harmless = strings.Fields(`
	annotations attach build.cache_from build.cache_to build.isolation build.labels build.no_cache build.no_cache_filter build.provenance
	build.pull build.sbom build.shm_size build.tags build.ulimits cpu_shares deploy.endpoint_mode deploy.labels deploy.mode deploy.placement
	deploy.resources.reservations.cpus deploy.resources.reservations.memory deploy.rollback_config deploy.update_config develop isolation
	mem_reservation mem_swappiness memswap_limit oom_score_adj pull_refresh_after`)

func (c *conversion) refuseOtherKeys() {
	var keys table
	text, err := json.Marshal(c.service)
	if err == nil {
		err = json.Unmarshal(text, &keys)
	}
	if err != nil {
		c.refusef("", "list its keys: %v", err)
	}
	for _, key := range otherKeys("", keys, slices.Concat(honoured, harmless)) {
		c.refusef(key, "cannot be honoured")
	}
}

// otherKeys returns the keys in a table that are not known.
func otherKeys(prefix string, keys table, known []string) (others []string) {
	for _, child := range slices.Sorted(maps.Keys(keys)) {
		key := prefix + child
		inner, isTable := keys[child].(table)
		isPartlyKnown := slices.ContainsFunc(known, func(k string) bool { return strings.HasPrefix(k, key+".") })
		switch {
		case keys[child] == nil, isTable && len(inner) == 0, slices.Contains(known, key):
		case isTable && isPartlyKnown:
			others = append(others, otherKeys(key+".", inner, known)...)
		default:
			others = append(others, key)
		}
	}
	return others
}
