// Mutants breaks the guards of the production code one at a time, and shows
// that the simulation or a named test notices each.
//
//	go run ./mutants                     # all of them
//	go run ./mutants -run marker         # those whose names match
//	go run ./mutants -changed-since main # those in the packages that differ from main
//
// Run it at the top of the repository. It changes no file there: the mutants are
// compiled through an overlay.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
)

func main() {
	pattern := flag.String("run", "", "try only the mutants whose names match this `regexp`")
	since := flag.String("changed-since", "", "try only the mutants in packages that have changed since this git `revision`")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, *pattern, *since)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "mutants:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, pattern, since string) (err error) {
	chosen, err := matching(mutants, pattern)
	if err != nil {
		return err
	}
	if since != "" {
		files, err := changedFiles(ctx, ".", since)
		if err != nil {
			return err
		}
		chosen = inPackagesOf(chosen, files)
		fmt.Printf("%d of %d mutants are in packages that have changed since %s.\n", len(chosen), len(mutants), since)
		if len(chosen) == 0 {
			return nil
		}
	}

	dir, err := os.MkdirTemp("", "torpor-mutants-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	l, err := newLab(ctx, dir, chosen)
	if err != nil {
		return err
	}
	missed := tryAll(ctx, l, chosen)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case missed > 0:
		return fmt.Errorf("%d of %d were not caught", missed, len(chosen))
	}
	fmt.Printf("All %d were caught.\n", len(chosen))
	return nil
}

// tryAll prints a verdict on each mutant, and returns how many were missed.
func tryAll(ctx context.Context, l *lab, chosen []mutant) (missed int) {
	for _, m := range chosen {
		evidence, err := l.try(ctx, m)
		switch {
		case ctx.Err() != nil:
			return missed
		case err != nil:
			missed++
			fmt.Printf("MISSED  %s\n        %v\n", m.name, err)
		default:
			fmt.Printf("caught  %s\n        %s\n", m.name, evidence)
		}
	}
	return missed
}
