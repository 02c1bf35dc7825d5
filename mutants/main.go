// Mutants breaks the guards of the production code one at a time, and shows
// that the simulation or a named test notices each.
//
//	go run ./mutants             # all of them
//	go run ./mutants -run marker # those whose names match
//
// Run it at the top of the repository. It changes no file there: a mutant is
// compiled through an overlay.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"slices"
)

func main() {
	pattern := flag.String("run", "", "try only the mutants whose names match this `regexp`")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, *pattern)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "mutants:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, pattern string) (err error) {
	wanted, err := regexp.Compile(pattern)
	if err != nil {
		return fmt.Errorf("-run: %w", err)
	}
	chosen := slices.DeleteFunc(slices.Clone(mutants), func(m mutant) bool { return !wanted.MatchString(m.name) })
	if len(chosen) == 0 {
		return fmt.Errorf("no mutant's name matches %q", pattern)
	}
	dir, err := os.MkdirTemp("", "torpor-mutants-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	l := lab{dir: dir}
	if err := l.checkUnmutated(ctx, chosen); err != nil {
		return err
	}
	missed := 0
	for _, m := range chosen {
		evidence, err := l.try(ctx, m)
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err != nil:
			missed++
			fmt.Printf("MISSED  %s\n        %v\n", m.name, err)
		default:
			fmt.Printf("caught  %s\n        %s\n", m.name, evidence)
		}
	}
	if missed > 0 {
		return fmt.Errorf("%d of %d were not caught", missed, len(chosen))
	}
	fmt.Printf("All %d were caught.\n", len(chosen))
	return nil
}
