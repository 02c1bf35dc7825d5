package rig

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/torpor-host/torpor/internal/cluster/etcd/etcdtest"
)

// Cluster is nodes on one machine, each behind proxies with which it can be cut off.
type Cluster struct {
	Etcd    *etcdtest.Server // started by the caller
	Bucket  string
	Members []*Member
}

// Member is a node with its links to the rest of a cluster.
type Member struct {
	*Node
	Name      string
	ToEtcd    *etcdtest.Proxy
	FromPeers *etcdtest.Proxy

	identity []string // the flags that both serve and join take
}

// Prepare gives a node the flags of a member, and starts nothing.
func (c *Cluster) Prepare(n *Node, name string) (*Member, error) {
	peer, err := etcdtest.FreeAddress()
	if err != nil {
		return nil, err
	}
	m := &Member{Node: n, Name: name}
	if m.ToEtcd, err = etcdtest.NewProxy(c.Etcd.Addr); err != nil {
		return nil, err
	}
	if m.FromPeers, err = etcdtest.NewProxy(peer); err != nil {
		m.ToEtcd.Close()
		return nil, err
	}
	m.identity = []string{"--name", name, "--peer", peer, "--advertise", m.FromPeers.Addr()}
	n.Flags = slices.Concat([]string{"--catalog", "etcd://" + m.ToEtcd.Addr(), "--bucket", c.Bucket}, m.identity, n.Flags)
	c.Members = append(c.Members, m)
	return m, nil
}

// Add starts a node as a member. The first founds the cluster, and the rest join through it.
func (c *Cluster) Add(n *Node, name string) (*Member, error) {
	m, err := c.Prepare(n, name)
	if err != nil {
		return nil, err
	}
	if founder := c.Members[0]; m != founder {
		token, err := founder.Run("node", "token")
		if err == nil {
			_, err = m.Run(m.JoinCommand(token)...)
		}
		if err != nil {
			return nil, err
		}
	}
	return m, m.Start()
}

// JoinCommand returns the arguments with which the member joins.
func (m *Member) JoinCommand(token string) []string {
	return append([]string{"node", "join", strings.TrimSpace(token)}, m.identity...)
}

// Partition stalls all traffic between a member's current process and etcd or its peers. Without
// /proc, the member's outgoing connections to its peers still get through.
func (c *Cluster) Partition(m *Member) {
	m.ToEtcd.Stall()
	var known sync.Map
	pid := m.PID()
	for _, other := range c.Members {
		other.FromPeers.StallIf(func(client net.Addr) bool {
			its, ok := known.Load(client)
			if !ok {
				its = hasSocket(pid, client.(*net.TCPAddr).Port)
				known.Store(client, its)
			}
			return its.(bool)
		})
	}
	m.FromPeers.Stall()
}

// hasSocket reports whether a process has a TCP socket on that local port.
func hasSocket(pid, port int) bool {
	table, _ := os.ReadFile("/proc/net/tcp") // Without /proc, the process is taken to have no socket.
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for line := range strings.Lines(string(table)) {
		const local, inode = 1, 9
		if fields := strings.Fields(line); strings.HasSuffix(fields[local], fmt.Sprintf(":%04X", port)) && slices.ContainsFunc(descriptors, func(path string) bool {
			target, _ := os.Readlink(path)
			return target == "socket:["+fields[inode]+"]"
		}) {
			return true
		}
	}
	return false
}

// Heal undoes every partition and cut.
func (c *Cluster) Heal() {
	for _, m := range c.Members {
		m.ToEtcd.Heal()
		m.FromPeers.Heal()
	}
}

// Close stops the members that are running, and the proxies. It leaves etcd.
func (c *Cluster) Close() (err error) {
	c.Heal()
	for _, m := range c.Members {
		if m.Running() {
			err = errors.Join(err, m.Resume(), m.Stop())
		}
	}
	for _, m := range c.Members {
		m.ToEtcd.Close()
		m.FromPeers.Close()
	}
	return err
}

// Pause freezes the node's process, but not its apps.
func (n *Node) Pause() error { return syscall.Kill(n.PID(), syscall.SIGSTOP) }

// Resume undoes Pause.
func (n *Node) Resume() error { return syscall.Kill(n.PID(), syscall.SIGCONT) }
