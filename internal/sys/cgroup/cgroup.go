// Package cgroup contains and limits processes with Linux control groups. Processes are always contained by
// cgroup version 2. Limits use version 2 as well, except on a hybrid machine, where version 1 has the
// controllers.
//
// A node keeps its groups in a [Tree], and gives each launch a [Box]. Read tree.go first.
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
	"time"
)

// Group is a control group, named by its directory. A group that does not
// exist counts as empty.
type Group string

// Child returns the group of that name below g, which need not exist.
func (g Group) Child(name string) Group { return Group(g.file(name)) }

func (g Group) parent() Group { return Group(filepath.Dir(string(g))) }

func (g Group) file(name string) string { return filepath.Join(string(g), name) }

// Create makes the group. It fails if the group exists, because a used group may
// have been killed or frozen, and must never be used again.
func (g Group) Create() error { return os.Mkdir(string(g), 0o755) }

// ID returns the number by which the kernel refers to the group, or zero.
func (g Group) ID() uint64 { return inodeOf(string(g)) }

func inodeOf(path string) uint64 {
	var stat syscall.Stat_t
	if syscall.Stat(path, &stat) != nil {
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

// residents returns the ids of the processes directly in g. A process outside
// the caller's pid namespace appears as 0.
func (g Group) residents() ([]int, error) {
	text, err := os.ReadFile(g.file("cgroup.procs"))
	var pids []int
	for field := range bytes.FieldsSeq(text) {
		if pid, err := strconv.Atoi(string(field)); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids, ignoreMissing(err)
}

// Processes returns the ids of the processes in g and below it.
func (g Group) Processes() ([]int, error) {
	pids, err := g.residents()
	if err != nil {
		return nil, err
	}
	pids = slices.DeleteFunc(pids, func(pid int) bool { return pid == 0 })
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

// Kill sends SIGKILL to every process in g and below it, atomically. It fails on kernels before 5.14.
func (g Group) Kill() error { return g.write("cgroup.kill", "1") }

// SetFrozen freezes or thaws the processes in g and below it. It does not wait for the change to take effect.
func (g Group) SetFrozen(frozen bool) error {
	if frozen {
		return g.write("cgroup.freeze", "1")
	}
	return ignoreMissing(g.write("cgroup.freeze", "0"))
}

// admit moves a process into g.
func (g Group) admit(pid int) error { return g.write("cgroup.procs", strconv.Itoa(pid)) }

// words returns the words in one of g's files, or none if it cannot be read.
func (g Group) words(file string) []string {
	text, _ := os.ReadFile(g.file(file))
	return strings.Fields(string(text))
}

// number returns the number in one of g's files, or the number after key if key is not empty. It is zero if there is none.
func (g Group) number(file, key string) int64 {
	words := g.words(file)
	at := slices.Index(words, key) + 1
	if at == len(words) || at == 0 && key != "" {
		return 0
	}
	n, _ := strconv.ParseInt(words[at], 10, 64)
	return n
}

func (g Group) write(file, value string) error {
	f, err := os.OpenFile(g.file(file), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString(value)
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

// CPU returns the processor time that the group's processes have used, including those that have ended.
func (g Group) CPU() (time.Duration, error) {
	words := g.words("cpu.stat")
	if len(words) < 2 || words[0] != "usage_usec" {
		return 0, fmt.Errorf("%s has no processor time", g)
	}
	microseconds, err := strconv.ParseInt(words[1], 10, 64)
	return time.Duration(microseconds) * time.Microsecond, err
}
