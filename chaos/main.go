//go:build linux

// Command chaos checks that a cluster loses no acknowledged write. Three nodes, each in a network namespace, take
// numbered rows and uploads through every edge, with a real etcd and S3 server, while one fault follows another.
// It needs root, etcd, ip and nsenter, and touches none of the machine's own networks.
//
//	go run ./chaos [-for DURATION] [-seed N]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/torpor-host/torpor/internal/store/bucket/s3/s3test"
	"github.com/torpor-host/torpor/internal/testkit/rig"
)

const maxLength = 2 * time.Hour

// options are the command's flags.
type options struct {
	length time.Duration
	seed   uint64
}

func main() {
	becomeHub()
	var opts options
	flag.DurationVar(&opts.length, "for", 10*time.Minute, "how long to run; every kind of fault happens at least once")
	flag.Uint64Var(&opts.seed, "seed", rand.Uint64(), "decides the order of the faults")
	flag.Parse()
	if opts.length <= 0 || opts.length > maxLength || flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "chaos: it takes no arguments, and -for must be above zero and at most %s\n", maxLength)
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, opts, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintf(os.Stderr, "chaos: with seed %d: %v\n", opts.seed, err)
		os.Exit(1)
	}
}

// hubVariable tells a copy of this program to be the hub. Its value has the options, and the directory with the binaries.
const hubVariable = "TORPOR_CHAOS_HUB"

// run builds what is needed, and then has a copy of this program do the rest in a new network namespace: the hub.
func run(ctx context.Context, opts options, out io.Writer) (err error) {
	dir, remove, err := rig.TempDir()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, remove()) }()
	_, err = s3test.Program()
	err = errors.Join(err, rig.Build(ctx, "cmd/torpor", filepath.Join(dir, "torpor")), rig.Build(ctx, "e2e/testapp/ledger", filepath.Join(dir, "app", "ledger")))
	if err != nil {
		return err
	}
	hub := exec.CommandContext(ctx, "/proc/self/exe")
	hub.Env = append(os.Environ(), fmt.Sprintf("%s=%d %d %s", hubVariable, opts.length, opts.seed, dir))
	hub.Stdout, hub.Stderr = out, out
	hub.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Setpgid: true}
	hub.Cancel = func() error { return hub.Process.Signal(syscall.SIGTERM) }
	return hub.Run()
}

// becomeHub does the hub's work and exits if this process is the hub, and otherwise returns.
func becomeHub() {
	var opts options
	var dir string
	if _, err := fmt.Sscanf(os.Getenv(hubVariable), "%d %d %s", &opts.length, &opts.seed, &dir); err != nil {
		return
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	err := storm(ctx, opts, dir)
	stop()
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	os.Exit(0)
}
