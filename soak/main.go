// Command soak runs real nodes under mixed traffic while it deploys, moves, upgrades
// and kills, and fails on a loss that no kill explains or on a leak.
//
//	go run ./soak [-for DURATION] [-nodes N] [-seed N]
package main

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"syscall"
	"time"
)

func main() {
	length := flag.Duration("for", 30*time.Minute, "how long to run")
	nodes := flag.Int("nodes", 1, "how many nodes; more than one need etcd")
	seed := flag.Uint64("seed", rand.Uint64(), "decides the traffic and the order of disturbances")
	flag.Parse()
	if *length <= 0 || *length > maxLength || *nodes < 1 || *nodes > maxNodes || flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "soak: it takes no arguments, -for must be above zero and at most %s, and -nodes from 1 to %d\n", maxLength, maxNodes)
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, *length, *nodes, *seed, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintf(os.Stderr, "soak: with seed %d:\n%v\n", *seed, err)
		os.Exit(1)
	}
}
