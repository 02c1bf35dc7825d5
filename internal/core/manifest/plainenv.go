package manifest

import (
	"slices"
	"strconv"
)

// The plain variables, which a container may get with no TORPOR_ prefix. Many
// images have their own use for these names.
const (
	DataVariable = "DATA_DIR"
	hostVariable = "HOST"
	portVariable = "PORT"
)

// ForcesPlainEnv reports whether the node sets DATA_DIR, HOST and PORT, overriding any other value. The
// node does so for a process, and for a container whose release predates the key plain_env. A later
// container release that should get those variables has them in [Manifest.Env].
func (m *Manifest) ForcesPlainEnv() bool { return !m.IsContainer() || m.PlainEnv == nil }

// GetsOnlyPrefixedEnv reports whether every variable that the node gives the app must begin with TORPOR_.
func (m *Manifest) GetsOnlyPrefixedEnv() bool { return m.PlainEnv != nil && !*m.PlainEnv }

// completeEnv gives a container the plain variables that neither its image nor its
// manifest sets. By default, a prebuilt image with mounts or volumes gets none: it
// keeps its data elsewhere, and was probably not made for torpor.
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

// ValueIn returns a container's value for a variable, from the manifest or else
// from the image. It does not consider secrets.
func (m *Manifest) ValueIn(image ImageFacts, variable string) (value string, set bool) {
	value, set = m.Env[variable]
	if !set {
		value, set = image.Env[variable]
	}
	return value, set
}

// portByEnv returns the port in the PORT variable that a container's manifest or image sets, or zero. If the
// image exposes only other ports, PORT is ignored, because it may refer to something else, such as a database.
func (m *Manifest) portByEnv(image ImageFacts) int {
	value, _ := m.ValueIn(image, portVariable)
	port, err := strconv.ParseUint(value, 10, 16)
	if err != nil || m.listensOn(int(port)) || len(image.Ports) > 0 && !slices.Contains(image.Ports, int(port)) {
		return 0
	}
	return int(port)
}
