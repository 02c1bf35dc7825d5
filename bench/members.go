package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/torpor-host/torpor/internal/cluster/etcd/etcdtest"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/store/bucket/s3/s3test"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

// members is a cluster of nodes called n0, n1 and so on, with default settings and nothing between them.
type members struct {
	etcd  *etcdtest.Server
	nodes []*node
}

func memberName(number int) string { return fmt.Sprint("n", number) }

func (l *lab) startCluster(ctx context.Context, size int) (*members, error) {
	dir, err := os.MkdirTemp(l.dir, "stores-")
	if err != nil {
		return nil, err
	}
	c := &members{etcd: &etcdtest.Server{Dir: dir}}
	if err := c.etcd.Start(); err != nil {
		return nil, err
	}
	l.onClose(func() error { c.etcd.Stop(); return nil })
	bucket, err := s3test.Start(ctx, dir)
	if err != nil {
		return nil, err
	}
	l.onClose(func() error { bucket.Close(); return nil })
	for range size {
		if err := c.add(ctx, l, bucket); err != nil {
			return nil, err
		}
	}
	return c, c.awaitAllUp(ctx)
}

func (c *members) add(ctx context.Context, l *lab, bucket *s3test.Server) error {
	n, err := l.newNode(ctx)
	if err != nil {
		return err
	}
	peer, err := etcdtest.FreeAddress()
	identity := []string{"--name", memberName(len(c.nodes)), "--peer", peer}
	n.Flags, n.Env = append([]string{"--catalog", c.etcd.URL(), "--bucket", bucket.URL()}, identity...), bucket.Env()
	if err == nil && len(c.nodes) > 0 {
		var token string
		if token, err = c.nodes[0].Run("node", "token"); err == nil {
			_, err = n.Run(append([]string{"node", "join", strings.TrimSpace(token)}, identity...)...)
		}
	}
	if err != nil {
		return err
	}
	c.nodes = append(c.nodes, n)
	return n.Start()
}

func (c *members) awaitAllUp(ctx context.Context) error {
	return await(ctx, "every node is up", func() (bool, error) {
		for _, n := range c.nodes {
			all, err := n.api.Nodes(ctx)
			if err != nil || all.Trouble != "" || slices.ContainsFunc(all.Nodes, func(m types.Node) bool { return m.State != types.NodeUp }) {
				return false, err
			}
		}
		return true, nil
	})
}

// moveTo gives the app to a member.
func (c *members) moveTo(number int) error {
	_, err := c.nodes[0].Run("move", string(app), memberName(number))
	return err
}

// await polls until something holds.
func await(ctx context.Context, what string, holds func() (bool, error)) error {
	ctx, cancel := context.WithTimeoutCause(ctx, waitTimeout, errors.New("gave up waiting until "+what))
	defer cancel()
	for {
		if done, err := holds(); done || err != nil {
			return err
		}
		if wait.For(ctx, 20*time.Millisecond) != nil {
			return context.Cause(ctx)
		}
	}
}
