// Package cgroup contains processes in version 2 control groups, on machines
// with a unified or a hybrid hierarchy.
package cgroup

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// Group is a control group, named by its directory. A group that does not
// exist counts as empty.
type Group string

// Own returns the group of the calling process.
func Own() (Group, error) {
	membership, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return "", errors.New("this system has no cgroups")
	}
	mounts, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return "", err
	}
	return locate(string(membership), string(mounts))
}

func locate(membership, mounts string) (Group, error) {
	var path string
	for line := range strings.Lines(membership) {
		if rest, ok := strings.CutPrefix(line, "0::"); ok {
			path = strings.TrimSuffix(rest, "\n")
		}
	}
	for line := range strings.Lines(mounts) {
		// ID PARENT DEVICE ROOT MOUNTPOINT OPTIONS... - TYPE SOURCE OPTIONS
		fields := strings.Fields(line)
		if path == "" || len(fields) < 5 || !strings.Contains(line, " - cgroup2 ") {
			continue
		}
		if rel, err := filepath.Rel(fields[3], path); err == nil && filepath.IsLocal(rel) {
			return Group(filepath.Join(fields[4], rel)), nil
		}
	}
	return "", errors.New("no cgroup v2 hierarchy is mounted")
}

// Child returns the group of that name below g, which need not exist.
func (g Group) Child(name string) Group { return Group(g.file(name)) }

func (g Group) file(name string) string { return filepath.Join(string(g), name) }

// Create makes the group. It fails if the group exists: one that has been used
// may have been killed or frozen, and must never be used again.
func (g Group) Create() error { return os.Mkdir(string(g), 0o755) }

// ID returns the number by which the kernel refers to the group, or zero.
func (g Group) ID() uint64 {
	var stat syscall.Stat_t
	if syscall.Stat(string(g), &stat) != nil {
		return 0
	}
	return stat.Ino
}

// Children returns the groups directly below g.
func (g Group) Children() ([]Group, error) {
	entries, err := os.ReadDir(string(g))
	var children []Group
	for _, e := range entries {
		if e.IsDir() {
			children = append(children, g.Child(e.Name()))
		}
	}
	return children, ignoreMissing(err)
}

// Processes returns the ids of the processes in g and below it.
func (g Group) Processes() ([]int, error) {
	text, err := os.ReadFile(g.file("cgroup.procs"))
	if err != nil {
		return nil, ignoreMissing(err)
	}
	var pids []int
	for field := range bytes.FieldsSeq(text) {
		// A process outside our pid namespace shows as 0.
		if pid, err := strconv.Atoi(string(field)); err == nil && pid > 0 {
			pids = append(pids, pid)
		}
	}
	children, err := g.Children()
	if err != nil {
		return nil, err
	}
	for _, child := range children {
		below, err := child.Processes()
		if err != nil {
			return nil, err
		}
		pids = slices.Concat(pids, below)
	}
	return pids, nil
}

// Empty reports whether no process is left in g or below it.
func (g Group) Empty() (bool, error) {
	events, err := os.ReadFile(g.file("cgroup.events"))
	if err := ignoreMissing(err); err != nil {
		return false, err
	}
	return !bytes.Contains(events, []byte("populated 1")), nil
}

// Kill sends SIGKILL to every process in g and below it, at one stroke. It
// fails on kernels before 5.14.
func (g Group) Kill() error {
	f, err := os.OpenFile(g.file("cgroup.kill"), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString("1")
	return errors.Join(err, f.Close())
}

// Remove removes g and the groups below it. The kernel refuses unless they are empty.
func (g Group) Remove() error {
	children, err := g.Children()
	for _, child := range children {
		err = errors.Join(err, child.Remove())
	}
	if err == nil {
		err = ignoreMissing(syscall.Rmdir(string(g)))
	}
	if err != nil {
		return fmt.Errorf("remove cgroup %s: %w", g, err)
	}
	return nil
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENODEV) {
		return nil
	}
	return err
}
