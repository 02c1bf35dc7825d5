package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/torpor-host/torpor/internal/cluster/etcd/etcdtest"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/testkit/rig"
)

func nodeName(index int) string { return fmt.Sprint("n", index+1) }

// startCluster starts an etcd, and the nodes as its members. It returns once each sees all as up.
func (s *site) startCluster(ctx context.Context) error {
	etcd := &etcdtest.Server{Dir: filepath.Join(s.dir, "etcd")}
	if err := os.Mkdir(etcd.Dir, 0o700); err != nil {
		return err
	}
	if err := etcd.Start(); err != nil {
		return err
	}
	members := &rig.Cluster{Etcd: etcd, Bucket: filepath.Join(s.dir, "bucket")}
	s.cleanups = append(s.cleanups, func() error {
		defer etcd.Stop()
		return members.Close()
	})
	for index, n := range s.nodes {
		if _, err := members.Add(n, nodeName(index)); err != nil {
			return err
		}
	}
	return s.awaitAllUp(ctx)
}

// awaitAllUp returns once any node can be given a command about any other.
func (s *site) awaitAllUp(ctx context.Context) error {
	if len(s.nodes) == 1 {
		return nil
	}
	for _, n := range s.nodes {
		seesAll := func() bool {
			seen, err := apiOf(n).Nodes(ctx)
			return err == nil && len(seen.Nodes) == len(s.nodes) &&
				!slices.ContainsFunc(seen.Nodes, func(m types.Node) bool { return m.State != types.NodeUp })
		}
		if !await(ctx, seesAll) {
			return errors.New("the nodes do not all see each other as up")
		}
	}
	return nil
}

// move gives an app to a node.
func (s *site) move(a app, to int) error {
	if _, err := s.nodes[0].Run("move", string(a.name), nodeName(to)); err != nil {
		return err
	}
	s.owners[a.name] = to
	return nil
}
