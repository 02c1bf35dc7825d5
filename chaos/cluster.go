//go:build linux

package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/torpor-host/torpor/internal/cluster/etcd/etcdtest"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/client"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/store/bucket/s3/s3test"
	"github.com/torpor-host/torpor/internal/store/statedir"
	"github.com/torpor-host/torpor/internal/sys/wait"
	"github.com/torpor-host/torpor/internal/testkit/rig"
)

const (
	nodeCount = 3
	lease     = 4 * time.Second
	// calmTimeout bounds each wait for a cluster that has no fault.
	calmTimeout = 2 * time.Minute

	manifestText = `name = "shop"
command = ["./ledger"]
env = { SYNCHRONOUS = "normal" }
deploy.settle = "200ms"
data = { replicate = true, failover = true }
`
)

// tenants maps each instance to its SQLite journal mode.
var tenants = map[name.Instance]string{"shop": "wal", "shop/two": "wal", "shop/three": "delete"}

// cluster is the nodes, with their etcd and their S3 server.
type cluster struct {
	dir     string
	etcd    *etcdtest.Server
	s3      *s3test.Server
	members []*member
	joined  int // how many nodes there have been
}

// member is a machine, and the node that is on it now.
type member struct {
	*machine
	*rig.Node
	name string
}

func (m *member) edge() string { return m.address + ":8080" }

func (m *member) api() *client.Client { return client.New(statedir.Dir(m.State())) }

// start starts everything and deploys the app. The caller must call close, even after an error.
func (c *cluster) start(ctx context.Context) (err error) {
	c.etcd = &etcdtest.Server{Dir: c.dir, Addr: etcdAddress + ":2379"}
	if err := cmp.Or(makeBridge(), c.etcd.Start()); err != nil {
		return err
	}
	if c.s3, err = s3test.StartOn(ctx, bucketAddress, filepath.Join(c.dir, "s3")); err != nil {
		return err
	}
	for number := range nodeCount {
		m := new(member)
		if m.machine, err = newMachine(number); err != nil {
			return err
		}
		c.members = append(c.members, m)
		if err := c.install(m, c.members[0]); err != nil {
			return err
		}
	}
	return c.deploy()
}

// install starts a new node on a machine. It joins through another member, or founds the cluster if that is the same.
func (c *cluster) install(m, through *member) error {
	c.joined++
	m.name = fmt.Sprint("n", c.joined)
	identity := []string{"--name", m.name, "--peer", m.address + ":8082"}
	m.Node = &rig.Node{
		Binary: filepath.Join(c.dir, "torpor"), Dir: filepath.Join(c.dir, m.name), Within: m.within, Env: c.s3.Env(), Addr: m.edge(),
		// A node whose disk has been deleted could not remove its cgroups.
		Flags: append([]string{"--catalog", c.etcd.URL(), "--bucket", c.s3.URL(), "--lease", lease.String(), "--no-cgroups"}, identity...),
	}
	err := os.Mkdir(m.Dir, 0o755)
	if err == nil && m != through {
		var token string
		if token, err = through.Run("node", "token"); err == nil {
			_, err = m.Run(append([]string{"node", "join", strings.TrimSpace(token)}, identity...)...)
		}
	}
	if err != nil {
		return err
	}
	return m.Start()
}

func (c *cluster) deploy() error {
	app := filepath.Join(c.dir, "app")
	commands := [][]string{{"deploy", app}}
	for i, mode := range tenants {
		if !i.IsDefault() {
			commands = append(commands, []string{"instance", "add", string(i)}, []string{"env", "set", string(i), "JOURNAL_MODE=" + mode})
		}
	}
	err := os.WriteFile(filepath.Join(app, manifest.File), []byte(manifestText), 0o644)
	for _, command := range commands {
		if err == nil {
			_, err = c.members[0].Run(command...)
		}
	}
	return err
}

// await repeats a check until it returns nil, or else returns its last error.
func await(ctx context.Context, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, calmTimeout)
	defer cancel()
	for {
		if err := check(); err == nil || wait.For(ctx, 100*time.Millisecond) != nil {
			return err
		}
	}
}

// awaitArmed returns each tenant's status, once every node is up and would take over from the others.
func (c *cluster) awaitArmed(ctx context.Context) (all []types.Status, _ error) {
	err := await(ctx, func() error {
		api := c.members[0].api()
		nodes, err := api.Nodes(ctx)
		if err != nil || slices.ContainsFunc(nodes.Nodes, func(n types.Node) bool { return n.State != types.NodeUp }) {
			return errors.Join(err, fmt.Errorf("not every node is up: %+v", nodes))
		}
		all = nil
		for _, i := range slices.Sorted(maps.Keys(tenants)) {
			s, err := api.Status(ctx, i)
			if err != nil || s.Failover == nil || !s.Failover.Armed {
				text, _ := json.Marshal(s) // It is only for show.
				return errors.Join(err, fmt.Errorf("the failover of %s is not armed: %s", i, text))
			}
			all = append(all, s)
		}
		return nil
	})
	return all, err
}

func (c *cluster) named(node string) *member {
	return c.members[slices.IndexFunc(c.members, func(m *member) bool { return m.name == node })]
}

// besides returns the other members.
func (c *cluster) besides(m *member) []*member {
	return slices.DeleteFunc(slices.Clone(c.members), func(other *member) bool { return other == m })
}

func (m *member) crash() {
	m.signal(syscall.SIGSTOP) // So that the node sees none of its apps end.
	if m.Node != nil && m.Running() {
		m.Kill()
	}
	m.powerOff()
}

func (c *cluster) close() {
	for _, m := range c.members {
		m.crash()
		m.close()
	}
	if c.s3 != nil {
		c.s3.Close()
	}
	c.etcd.Stop()
}
