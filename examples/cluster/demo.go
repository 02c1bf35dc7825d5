package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/torpor-host/torpor/internal/cluster/etcd/etcdtest"
	"github.com/torpor-host/torpor/internal/store/bucket/s3/s3test"
	"github.com/torpor-host/torpor/internal/testkit/rig"
)

const nodes = 3

const manifest = `name = "visits"
command = "./visits"

[data]
replicate = true
failover = true

[deploy]
settle = "1s"
`

// demo owns the cluster's files and processes.
type demo struct {
	out      io.Writer
	dir      string
	bucket   *s3test.Server
	cluster  rig.Cluster
	cleanups []func() error
}

func (d *demo) say(format string, args ...any) {
	_, _ = fmt.Fprintf(d.out, format+"\n", args...) // Nobody may be reading any more.
}

func (d *demo) path(elem ...string) string { return filepath.Join(d.dir, filepath.Join(elem...)) }

// start returns once the app is deployed. Whether or not it fails, the caller must call close.
func (d *demo) start(ctx context.Context) error {
	if !etcdtest.Installed() {
		return errors.New("there is no etcd on the PATH: install it, as with `apt install etcd-server` or `brew install etcd`")
	}
	dir, remove, err := rig.TempDir()
	if err != nil {
		return err
	}
	d.dir, d.cleanups = dir, append(d.cleanups, remove)
	for _, step := range []func(context.Context) error{d.build, d.startStores, d.startNodes, d.deploy} {
		// Killing the go command would orphan its compilers.
		if err := step(context.WithoutCancel(ctx)); err != nil {
			return err
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return nil
}

func (d *demo) close() (err error) {
	for _, cleanup := range slices.Backward(d.cleanups) {
		err = errors.Join(err, cleanup())
	}
	return err
}

func (d *demo) build(ctx context.Context) error {
	d.say("Building torpor, an app and an S3 server, which takes a few minutes the first time...")
	if err := rig.Build(ctx, "cmd/torpor", d.path("torpor"), "-race=false"); err != nil {
		return err
	}
	if err := rig.Build(ctx, "examples/cluster/visits", d.path("visits", "visits"), "-race=false"); err != nil {
		return err
	}
	_, err := s3test.Program()
	return errors.Join(err, os.WriteFile(d.path("visits", "torpor.toml"), []byte(manifest), 0o644))
}

func (d *demo) startStores(ctx context.Context) (err error) {
	d.say("Starting etcd and the S3 server...")
	etcd := &etcdtest.Server{Dir: d.path("etcd")}
	if err := os.Mkdir(etcd.Dir, 0o700); err != nil {
		return err
	}
	if err := etcd.Start(); err != nil {
		return err
	}
	d.cleanups = append(d.cleanups, func() error { etcd.Stop(); return nil })
	if d.bucket, err = s3test.Start(ctx, d.path("s3")); err != nil {
		return err
	}
	d.cleanups = append(d.cleanups, func() error { d.bucket.Close(); return nil })
	d.cluster = rig.Cluster{Etcd: etcd, Bucket: d.bucket.URL()}
	return nil
}

// startNodes starts the nodes. For each, it also writes a script with the
// node's name that runs torpor against that node.
func (d *demo) startNodes(context.Context) error {
	d.say("Starting %d nodes...", nodes)
	d.cleanups = append(d.cleanups, d.stopNodes)
	for i := range nodes {
		name := fmt.Sprint("n", i+1)
		n := &rig.Node{Binary: d.path("torpor"), Dir: d.path(name), Env: d.bucket.Env()}
		if err := errors.Join(os.Mkdir(n.Dir, 0o755), os.Chmod(n.Dir, 0o755), os.MkdirAll(d.path("bin"), 0o755)); err != nil {
			return err
		}
		script := fmt.Sprintf("#!/bin/sh\nTORPOR_STATE='%s' exec '%s' \"$@\"\n", n.State(), n.Binary)
		if err := os.WriteFile(d.path("bin", name), []byte(script), 0o755); err != nil {
			return err
		}
		if _, err := d.cluster.Add(n, name); err != nil {
			return fmt.Errorf("start %s: %w", name, err)
		}
	}
	return nil
}

// stopNodes stops the nodes. It first restarts any that were killed, since only a node can stop its apps.
func (d *demo) stopNodes() (err error) {
	for _, m := range d.cluster.Members {
		if isDead(m) {
			err = errors.Join(err, restart(m))
		}
	}
	return errors.Join(err, d.cluster.Close())
}

func (d *demo) deploy(context.Context) error {
	d.say("Deploying the app...")
	_, err := d.cluster.Members[0].Run("deploy", d.path("visits"))
	return err
}
