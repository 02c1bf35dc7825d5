//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/torpor-host/torpor/internal/data/datadir"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/store/bucket/s3/s3test"
	"github.com/torpor-host/torpor/internal/sys/fstree"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

// outage is how long a fault lasts that is meant to cause a failover.
const outage = 2 * lease

// fault is something that goes wrong, mostly with the owner of a tenant. Its function also undoes it.
type fault struct {
	name string
	do   func(context.Context, *cluster, *member) error
}

var faults = []fault{
	{"is killed, and its disk deleted", loseDisk},
	{"stalls", stall},
	{"is cut off from etcd and its peers", func(ctx context.Context, c *cluster, m *member) error {
		others := c.besides(m)
		return partition(ctx, m, etcdAddress, others[0].address, others[1].address)
	}},
	{"is killed during an outage of the bucket, and starts again", killInOutage},
	{"is cut off from a bucket that throttles the others", func(ctx context.Context, c *cluster, m *member) error {
		c.s3.Set(s3test.Throttled)
		defer c.s3.Set(s3test.Healthy)
		return partition(ctx, m, bucketAddress)
	}},
	{"has its lease revoked by an etcd that has stalled, and cannot hear of it", revokeLease},
}

func loseDisk(ctx context.Context, c *cluster, m *member) error {
	m.crash()
	if err := fstree.Remove(m.Dir); err != nil {
		return err
	}
	other := c.besides(m)[0]
	err := await(ctx, func() error {
		nodes, err := other.api().Nodes(ctx)
		if err == nil && slices.ContainsFunc(nodes.Nodes, func(n types.Node) bool { return n.Name == m.name && (n.Instances > 0 || n.State != types.NodeDown) }) {
			err = fmt.Errorf("%s has not been taken over", m.name)
		}
		return err
	})
	if err == nil {
		_, err = other.Run("node", "rm", m.name, "--force")
	}
	if err != nil {
		return err
	}
	return c.install(m, other)
}

func stall(ctx context.Context, _ *cluster, m *member) error {
	m.signal(syscall.SIGSTOP)
	defer m.signal(syscall.SIGCONT)
	return wait.For(ctx, outage)
}

func partition(ctx context.Context, m *member, from ...string) error {
	heal, err := m.cutOff(from...)
	return errors.Join(err, wait.For(ctx, outage), heal())
}

func killInOutage(ctx context.Context, c *cluster, m *member) error {
	c.s3.Set(s3test.Down)
	err := wait.For(ctx, datadir.MaxStall+time.Second)
	m.crash()
	c.s3.Set(s3test.Healthy)
	return errors.Join(err, wait.For(ctx, outage), m.Start())
}

func revokeLease(ctx context.Context, c *cluster, m *member) error {
	err := c.etcd.Stall(lease / 4)
	heal, cutErr := m.cutOff(etcdAddress)
	return errors.Join(err, cutErr, c.etcd.RevokeLeases(), wait.For(ctx, outage), heal())
}
