package systemd

import (
	"fmt"
	"net"
	"path"
	"strconv"
)

// socketNames are the settings whose listeners systemd may open for the node.
var socketNames = []string{"http", "https", "api"}

const socketTemplate = `# torpor install writes this file afresh each time, from the node's %[1]s setting.

[Unit]
Description=torpor %[1]s listener
# It stays open while the node restarts, and closes once the node has been stopped.
StopWhenUnneeded=yes

[Socket]
ListenStream=%[2]s
FileDescriptorName=%[1]s
Service=` + unitName + `
BindIPv6Only=both
FreeBind=yes
Backlog=65535
TriggerLimitIntervalSec=0
`

// Socket is a listener that systemd keeps open for the node, so that connections queue while the node restarts.
type Socket struct {
	name   string // one of socketNames
	listen string // as ListenStream= takes it
}

// Listen adds a socket for the node's setting of that name, unless the address has no fixed port.
func (u *Unit) Listen(name, address string) error {
	resolved, err := net.ResolveTCPAddr("tcp", address) // systemd takes no host name.
	switch {
	case err != nil:
		return fmt.Errorf("--%s: %w", name, err)
	case resolved.Port == 0:
	case resolved.IP == nil || resolved.IP.IsUnspecified():
		u.sockets = append(u.sockets, Socket{name: name, listen: strconv.Itoa(resolved.Port)})
	default:
		listen := net.JoinHostPort(resolved.IP.String(), strconv.Itoa(resolved.Port))
		if resolved.Zone != "" {
			listen += "%%" + resolved.Zone
		}
		u.sockets = append(u.sockets, Socket{name: name, listen: listen})
	}
	return nil
}

// Sockets returns the files of the unit's sockets.
func (u *Unit) Sockets() (files []File) {
	for _, s := range u.sockets {
		files = append(files, File{Path: socketPath(s.name), Text: fmt.Sprintf(socketTemplate, s.name, s.listen)})
	}
	return files
}

func socketUnit(name string) string { return "torpor-" + name + ".socket" }

func socketPath(name string) string { return path.Join(path.Dir(UnitPath), socketUnit(name)) }
