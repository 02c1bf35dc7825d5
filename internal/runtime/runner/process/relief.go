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
	// reliefArgument looks like a flag, so that a program which does not call BecomeRelief refuses it.
	reliefArgument = "--keep-output"
	// reliefPoll is how often the relief looks for a node.
	reliefPoll = 100 * time.Millisecond
)

// BecomeRelief never returns in a process that a [standby] has started. That moves the launches'
// output into their spools, up to the usual bound, until a node reads it again or they have all ended.
func BecomeRelief() {
	if len(os.Args) != 4 || os.Args[1] != reliefArgument {
		return
	}
	limit, err := strconv.ParseInt(os.Args[3], 10, 64)
	if err != nil || relieve(os.Args[2], limit) != nil {
		os.Exit(1)
	}
	os.Exit(0)
}

func relieve(dir string, logLimit int64) error {
	readers, err := os.Open(filepath.Join(dir, readersFile))
	if err != nil {
		return err
	}
	allEnded, err := feedAll(dir, logLimit)
	if err != nil {
		return err
	}
	// The first look waits too, since a node that is killed lets go of its lock in no fixed order.
	for tick := time.Tick(reliefPoll); ; {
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

// feedAll passes over a launch that has no pipe, or is being removed.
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
