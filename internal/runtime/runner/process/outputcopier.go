package process

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/logs"
)

const (
	// copierArgument looks like a flag, so that a program that does not call BecomeOutputCopier rejects it.
	copierArgument = "--keep-output"
	// copierPoll is how often the output copier checks whether a node is running again.
	copierPoll = 100 * time.Millisecond
)

// BecomeOutputCopier does nothing unless this process was started by a [standby], and then never
// returns. Such a process is the output copier: it copies the launches' output to their spools, up
// to the usual bound, until a node takes over or all launches have ended.
func BecomeOutputCopier() {
	if len(os.Args) != 4 || os.Args[1] != copierArgument {
		return
	}
	limit, err := strconv.ParseInt(os.Args[3], 10, 64)
	if err != nil || copyOutput(os.Args[2], limit) != nil {
		os.Exit(1)
	}
	os.Exit(0)
}

func copyOutput(dir string, logLimit int64) error {
	readers, err := os.Open(filepath.Join(dir, readersFile))
	if err != nil {
		return err
	}
	allEnded, err := feedAll(dir, logLimit)
	if err != nil {
		return err
	}
	// Wait before the first check too, because a killed node may close the lifeline
	// before it gives up its lock.
	for tick := time.Tick(copierPoll); ; {
		select {
		case <-allEnded:
			return nil
		case <-tick:
		}
		if err := unix.Flock(int(readers.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
			return nil
		}
		if err := unix.Flock(int(readers.Fd()), unix.LOCK_UN); err != nil {
			return err
		}
	}
}

// feedAll starts to copy each launch's pipe to its spool. It skips a launch
// that has no pipe or is being removed.
func feedAll(dir string, logLimit int64) (allEnded <-chan struct{}, _ error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	instanceOf, launches := make(map[string]name.ID), make(map[name.ID]int)
	for _, e := range entries {
		if rec, err := readRecord(filepath.Join(dir, e.Name(), recordFile)); err == nil {
			instanceOf[e.Name()] = rec.Label.InstanceID
			launches[rec.Label.InstanceID]++
		}
	}
	var feeding sync.WaitGroup
	for launch, instance := range instanceOf {
		share := logs.Share(logLimit, launches[instance])
		if ended, err := feedOne(filepath.Join(dir, launch), share); err == nil {
			feeding.Go(func() { <-ended })
		}
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		feeding.Wait()
	}()
	return done, nil
}

func feedOne(dir string, share int64) (ended <-chan struct{}, _ error) {
	pipe, err := openPipe(filepath.Join(dir, pipeFile))
	if err != nil {
		return nil, err
	}
	spool, err := logs.OpenSpool(filepath.Join(dir, outputFile))
	if err != nil {
		return nil, errors.Join(err, pipe.Close())
	}
	return spool.Feed(pipe, nil, func() int64 { return share })
}
