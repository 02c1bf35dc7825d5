// Command cluster runs three torpor nodes on this machine, with an etcd, an S3
// server and one app, until it is interrupted. It then removes all of them.
//
// Run it in torpor's source tree, with etcd on the PATH:
//
//	go run ./examples/cluster
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
)

// innerVariable marks the inner process, which runs the cluster. It has its own process group.
// Otherwise Ctrl-C would reach etcd and the bucket while the nodes still need them.
const innerVariable = "TORPOR_EXAMPLE_INNER"

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // A closed output must not cut the cleaning up short.
	role := outer
	if os.Getenv(innerVariable) != "" {
		role = inner
	}
	err := role(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "cluster:", err)
		os.Exit(1)
	}
}

// outer runs the inner process, and closes its input to end it.
func outer(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), innerVariable+"=1")
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	input, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = input.Close() })()
	return cmd.Run()
}

// inner cleans up even if the outer process is killed.
func inner(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // The end of the input is the signal to stop, whatever caused it.
		cancel()
	}()
	d := &demo{out: os.Stdout}
	err := d.start(ctx)
	if err == nil {
		d.explain()
		err = d.revive(ctx)
	}
	if errors.Is(err, context.Canceled) {
		err = nil
	}
	d.say("Stopping everything...")
	return errors.Join(err, d.close())
}
