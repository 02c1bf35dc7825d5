package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

func dataFile(name string) string { return filepath.Join(os.Getenv("DATA_DIR"), name) }

func record(kind, detail string) {
	f, err := os.OpenFile(dataFile("record"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	must(err)
	_, err = fmt.Fprintf(f, "%d %s %s %s\n", os.Getpid(), os.Getenv("TORPOR_RELEASE"), kind, detail)
	must(err)
	must(f.Close())
}

// claim locks a file in the data directory, and records an overlap if another process has it.
func claim(name string) (lock *os.File, alone bool) {
	lock, err := os.OpenFile(dataFile(name), os.O_RDWR|os.O_CREATE, 0o644)
	must(err)
	alone = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil
	if !alone {
		record("overlap", "")
	}
	return lock, alone
}

// enter records the start of a role, and "mixed" if another release is running
// on the data in any role. Until it ends, a process shares a lock on the byte
// that has its release's number, so the evidence comes from the kernel.
func enter(kind, detail string) {
	release, err := strconv.ParseInt(strings.TrimPrefix(os.Getenv("TORPOR_RELEASE"), "v"), 10, 64)
	must(err)
	fd, err := syscall.Open(dataFile("releases"), syscall.O_RDWR|syscall.O_CREAT|syscall.O_CLOEXEC, 0o644)
	must(err)
	must(syscall.FcntlFlock(uintptr(fd), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_RDLCK, Start: release, Len: 1}))
	older, newer := syscall.Flock_t{Type: syscall.F_WRLCK, Len: release}, syscall.Flock_t{Type: syscall.F_WRLCK, Start: release + 1}
	for _, other := range []syscall.Flock_t{older, newer} {
		must(syscall.FcntlFlock(uintptr(fd), syscall.F_GETLK, &other))
		if other.Type != syscall.F_UNLCK {
			record("mixed", fmt.Sprintf("%s beside v%d", kind, other.Start))
		}
	}
	record(kind, detail)
}
