package node

import (
	"fmt"
	"net"
	"net/netip"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/server/upgrade"
)

// UsePassed makes the node use the listeners that its service manager has passed.
// isGiven reports whether the user gave a setting. If a given setting names another
// address, the setting wins, and unused gets a sentence that says so.
func (c *Config) UsePassed(all []upgrade.Passed, isGiven func(setting string) bool) (unused []string, _ error) {
	settings := map[string]*string{"http": &c.HTTP, "https": &c.HTTPS, "api": &c.API}
	for _, p := range all {
		setting := settings[p.Name]
		if setting == nil {
			return nil, fault.Invalid.Errorf("the service manager has passed a listener called %q: "+
				"a node takes one each of http, https and api, named with FileDescriptorName=", p.Name)
		}
		delete(settings, p.Name)
		// If the user has removed the setting since the last process started, it is back at its default.
		p.Given = p.Given || isGiven(p.Name)
		if !p.Given || isAddressOf(*setting, p.Address) {
			*setting = p.Address.String()
			c.passed = append(c.passed, p)
			continue
		}
		unused = append(unused, fmt.Sprintf("--%s is %q, so the listener on %s is not used: `torpor install` brings systemd up to date", p.Name, *setting, p.Address))
		if p.Listener != nil {
			_ = p.Listener.Close() // Nothing has been accepted.
		}
	}
	return unused, nil
}

// isAddressOf reports whether a listener is one that a setting could have opened.
func isAddressOf(setting string, listener netip.AddrPort) bool {
	wanted, err := net.ResolveTCPAddr("tcp", setting)
	switch {
	case setting == "" || err != nil:
		return false
	case wanted.Port == 0:
		return true
	case wanted.Port != int(listener.Port()):
		return false
	case wanted.IP == nil || wanted.IP.IsUnspecified():
		return listener.Addr().IsUnspecified()
	}
	return wanted.IP.Equal(listener.Addr().AsSlice())
}

// passedListener returns the listener that the service manager passed for a setting, or nil.
func (c EdgeConfig) passedListener(setting string) *net.TCPListener {
	for _, p := range c.passed {
		if p.Name == setting {
			return p.Listener
		}
	}
	return nil
}
