package manifest

import (
	"slices"
	"strconv"
)

// The variables that a container may get with no TORPOR_ before their names. Many images have their own use for each.
const (
	DataVariable = "DATA_DIR"
	hostVariable = "HOST"
	portVariable = "PORT"
)

// ForcesPlainEnv reports whether the node sets DATA_DIR, HOST and PORT over any other value. It does so for a process, and
// for a container whose release is older than plain_env. Any later release has those in [Manifest.Env], if it is to have them.
func (m *Manifest) ForcesPlainEnv() bool { return !m.IsContainer() || m.PlainEnv == nil }

// GetsOnlyPrefixedEnv reports whether every variable that the node gives the app must begin with TORPOR_.
func (m *Manifest) GetsOnlyPrefixedEnv() bool { return m.PlainEnv != nil && !*m.PlainEnv }

// completeEnv gives a container the plain variables that neither its image nor its manifest sets. An image
// with mounts or volumes was made to keep its data elsewhere, and likely not for torpor, so it gets none unasked.
func (m *Manifest) completeEnv(image ImageFacts) {
	if m.PlainEnv == nil {
		m.PlainEnv = new(m.Image == "" || len(m.Mounts)+len(image.Volumes) == 0)
	}
	if !*m.PlainEnv {
		return
	}
	plain := Env{DataVariable: ContainerData}
	if _, port := m.MainListener(); port != 0 {
		plain[hostVariable] = "0.0.0.0"
		plain[portVariable] = strconv.Itoa(port)
	}
	for variable, value := range plain {
		if _, set := m.ValueIn(image, variable); !set {
			m.Env[variable] = value
		}
	}
}

// ValueIn returns what a container has for a variable by its manifest or else by its image, secrets aside.
func (m *Manifest) ValueIn(image ImageFacts, variable string) (value string, set bool) {
	value, set = m.Env[variable]
	if !set {
		value, set = image.Env[variable]
	}
	return value, set
}

// portByEnv returns the port in a container's own PORT, or zero. One that the image does not expose,
// when it exposes others, may be that of something else, such as a database.
func (m *Manifest) portByEnv(image ImageFacts) int {
	value, _ := m.ValueIn(image, portVariable)
	port, err := strconv.ParseUint(value, 10, 16)
	if err != nil || m.bindsItself(int(port)) || len(image.Ports) > 0 && !slices.Contains(image.Ports, int(port)) {
		return 0
	}
	return int(port)
}
