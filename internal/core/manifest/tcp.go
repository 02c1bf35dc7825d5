package manifest

import (
	"cmp"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"
)

const maxTCP = 100

// TCP is a port on which the app speaks something other than HTTP.
type TCP struct {
	Port int `toml:"port" json:"port,omitempty"` // zero: the node chooses a port, and passes it in $PORT
	// Publish, unless empty, is where the node takes connections for the default instance.
	Publish string `toml:"publish" json:"publish,omitempty"`
	// AcceptProxy says that every connection to Publish comes from a trusted proxy, and begins with a PROXY header.
	AcceptProxy bool `toml:"accept_proxy" json:"accept_proxy,omitempty"`
	// SendProxy, unless empty, is the version of the PROXY header with which the node begins every connection to Port.
	SendProxy ProxyVersion `toml:"send_proxy" json:"send_proxy,omitempty"`
}

// ProxyVersion is a version of the PROXY protocol, by which a proxy tells a server who the client is.
type ProxyVersion string

// The versions.
const (
	ProxyV1 ProxyVersion = "v1" // a line of text
	ProxyV2 ProxyVersion = "v2" // binary
)

// Address returns where the port is published, if it is.
func (t TCP) Address() (address netip.AddrPort, published bool) {
	address, err := netip.ParseAddrPort(t.Publish)
	return address, err == nil
}

// Listens reports whether the app's main process takes connections of any kind.
func (m *Manifest) Listens() bool { return m.Serves() || len(m.TCP) > 0 }

// AwaitsListener reports whether the app is ready only once its main listener accepts a connection. A service's
// TCP ports may be those of an image that it shares with a web server, so they count only if its check asks for that.
func (m *Manifest) AwaitsListener() bool {
	isPortCheck := slices.Contains([]Check{CheckTCP, CheckPostgres, CheckRedis, CheckMariaDB}, m.Ready.Check)
	return m.Listens() && (!m.IsService() || m.Serves() || isPortCheck)
}

// MainListener returns the listener on which the main process's readiness is checked: its
// HTTP listener if it serves HTTP, and otherwise its first TCP port.
func (m *Manifest) MainListener() (_ Listen, fixedPort int) {
	if !m.Serves() && len(m.TCP) > 0 {
		return ListenPort, m.TCP[0].Port
	}
	return m.Listen, m.Port
}

// FixedPort returns a port that two of the app's processes could not share, or zero.
func (m *Manifest) FixedPort() int {
	if m.IsContainer() {
		return 0
	}
	port := m.Port
	for _, t := range m.TCP {
		port = cmp.Or(port, t.Port)
	}
	return port
}

func (m *Manifest) normalizeTCP(given lines) {
	for i := range m.TCP {
		m.TCP[i].Publish = withAddress(m.TCP[i].Publish)
	}
	for i := range m.UDP {
		m.UDP[i].Publish = withAddress(m.UDP[i].Publish)
	}
	if len(m.TCP) > 0 && !given.has("listen") && m.Port == 0 && (m.TCP[0].Port == 0 || m.IsContainer() || m.databaseCheck() != CheckTCP) {
		m.Listen = ListenNone
	}
}

// withAddress spells out the address in a value of publish.
func withAddress(publish string) string {
	switch host, port, hasHost := strings.Cut(publish, ":"); {
	case !hasHost && host != "":
		return "127.0.0.1:" + host
	case host == "localhost":
		return "127.0.0.1:" + port
	case hasHost && host == "":
		return "0.0.0.0:" + port
	}
	return publish
}

// Check returns the readiness check that suits the protocol which is usual on the port.
func (t TCP) Check() Check {
	switch t.Port {
	case 5432:
		return CheckPostgres
	case 6379:
		return CheckRedis
	}
	return CheckTCP
}

// databaseCheck chooses the readiness check for the first TCP port. PostgreSQL and Redis need
// their own checks, because they accept connections before they can answer them.
func (m *Manifest) databaseCheck() Check {
	programs := m.Command.Words()
	runs := func(program string) bool {
		return slices.ContainsFunc(programs, func(word string) bool { return path.Base(word) == program })
	}
	switch {
	case m.TCP[0].Check() != CheckTCP:
		return m.TCP[0].Check()
	case runs("postgres"):
		return CheckPostgres
	case runs("redis-server") || runs("valkey-server"):
		return CheckRedis
	}
	return CheckTCP
}

func (m *Manifest) checkTCP(given lines) error {
	const list key = "tcp"
	if len(m.TCP) > maxTCP {
		return list.item(maxTCP).errorf("is given %d times: keep at most %d", len(m.TCP), maxTCP)
	}
	for i, t := range m.TCP {
		k, earlier := list.item(i), m.TCP[:i]
		port, publish := k.child("port"), k.child("publish")
		address, published := t.Address()
		switch {
		case !m.HasMain():
			return k.errorf("has no use with no command: remove it")
		case t.Port != 0 && checkNumber(port, t.Port, 1, 65535) != nil, t.Port == 0 && given.has(port):
			return checkNumber(port, t.Port, 1, 65535)
		case t.Port == 0 && (i > 0 || m.Serves()):
			return port.errorf("is missing: $PORT can name only one port, so give this port a number")
		case t.Port != 0 && slices.ContainsFunc(earlier, func(other TCP) bool { return other.Port == t.Port }):
			return port.errorf("%d is used twice: give each its own", t.Port)
		case t.Publish == "":
		case !published || address.Port() == 0 || address.Addr().Zone() != "":
			return publish.errorf(`is %.80q: write an address and a port, such as "127.0.0.1:5432" or "0.0.0.0:2222"`, t.Publish)
		case slices.ContainsFunc(earlier, func(other TCP) bool { return other.Publish == t.Publish }):
			return publish.errorf("%s is used twice: give each its own", t.Publish)
		case !m.IsContainer() && m.listensOn(int(address.Port())):
			return publish.errorf("has the port %d, on which the app itself listens: use another, or leave out port and listen on $PORT", address.Port())
		}
		if err := m.checkProxyProtocol(k, t); err != nil {
			return err
		}
	}
	return nil
}

func (m *Manifest) checkProxyProtocol(k key, t TCP) error {
	send := k.child("send_proxy")
	switch {
	case t.AcceptProxy && t.Publish == "":
		return k.child("accept_proxy").errorf("has no use on a port that is not published: add publish, or remove it")
	case t.SendProxy == "":
		return nil
	case m.Serves() && t.Port == m.Port:
		return send.errorf("is set for port %d, which also gets HTTP requests with no PROXY header: use another port", t.Port)
	}
	return checkChoice(send, t.SendProxy, ProxyV1, ProxyV2)
}

func (m *Manifest) listensOn(port int) bool {
	return m.Port == port || slices.ContainsFunc(m.TCP, func(t TCP) bool { return t.Port == port })
}

// String names the port for users.
func (t TCP) String() string {
	if t.Port == 0 {
		return "its TCP port"
	}
	return "port " + strconv.Itoa(t.Port)
}
