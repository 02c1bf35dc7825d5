// Command soak runs a real node under mixed traffic while it deploys, upgrades
// and kills, and fails on a loss that no kill explains or on a leak.
//
//	go run ./soak [-for DURATION] [-seed N]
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
	seed := flag.Uint64("seed", rand.Uint64(), "decides the traffic and the order of disturbances")
	flag.Parse()
	if *length <= 0 || *length > maxLength || flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "soak: it takes no arguments, and -for must be above zero and at most %s\n", maxLength)
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, *length, *seed, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintf(os.Stderr, "soak: with seed %d:\n%v\n", *seed, err)
		os.Exit(1)
	}
}
