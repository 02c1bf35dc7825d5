package cgroup

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Controller is the part of the kernel that enforces one kind of limit.
type Controller string

// The controllers, which have the names of the manifest's limits.
const (
	Memory Controller = "memory"
	CPU    Controller = "cpu"
	PIDs   Controller = "pids"
)

var controllers = []Controller{Memory, CPU, PIDs}

// Membership is the groups that a process is in.
type Membership struct {
	Group Group
	V1    map[Controller]Group // the groups for the controllers that version 1 has
	top   Group                // where version 2 is mounted
}

// Own returns the membership of the calling process.
func Own() (Membership, error) { return membershipOf("self") }

// Of returns the version 2 group that a process is in.
func Of(pid int) (Group, error) {
	m, err := membershipOf(strconv.Itoa(pid))
	return m.Group, err
}

// Top returns the root of the version 2 hierarchy.
func (m Membership) Top() Group { return m.top }

func membershipOf(process string) (Membership, error) {
	groups, err := os.ReadFile("/proc/" + process + "/cgroup")
	if err != nil {
		return Membership{}, errors.New("this system has no cgroups")
	}
	mounts, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return Membership{}, err
	}
	return parseMembership(string(groups), string(mounts))
}

func parseMembership(groups, mounts string) (Membership, error) {
	m := Membership{V1: make(map[Controller]Group)}
	for line := range strings.Lines(groups) {
		// ID:CONTROLLERS:PATH, with no controller for version 2
		_, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ":")
		names, path, _ := strings.Cut(rest, ":")
		if names == "" {
			m.top, m.Group = locate(mounts, "", path)
		}
		for name := range strings.SplitSeq(names, ",") {
			if _, group := locate(mounts, name, path); group != "" && slices.Contains(controllers, Controller(name)) {
				m.V1[Controller(name)] = group
			}
		}
	}
	if m.Group == "" {
		return m, errors.New("no cgroup v2 hierarchy is mounted")
	}
	return m, nil
}

// locate finds path in the version 1 hierarchy that has the controller. If
// controller is empty, it looks in the version 2 hierarchy.
func locate(mounts, controller, path string) (top, group Group) {
	for line := range strings.Lines(mounts) {
		// ID PARENT DEVICE ROOT MOUNTPOINT OPTIONS... - TYPE SOURCE OPTIONS
		before, after, _ := strings.Cut(line, " - ")
		mount, system := strings.Fields(before), strings.Fields(after)
		if len(mount) < 5 || len(system) < 3 {
			continue
		}
		isWanted := controller == "" && system[0] == "cgroup2" || system[0] == "cgroup" && slices.Contains(strings.Split(system[2], ","), controller)
		if rel, err := filepath.Rel(mount[3], path); isWanted && err == nil && filepath.IsLocal(rel) {
			return Group(mount[4]), Group(filepath.Join(mount[4], rel))
		}
	}
	return "", ""
}

// MayDivide reports whether this process may create groups below its own group.
func (m Membership) MayDivide() bool { return unix.Access(string(m.Group), unix.W_OK) == nil }

// Lacking returns the controllers that neither version provides on this machine.
func (m Membership) Lacking() []Controller {
	return slices.DeleteFunc(slices.Clone(controllers), func(c Controller) bool { return m.V1[c] != "" || m.top.offers(c) })
}

// offers reports whether g could limit the groups below it with c.
func (g Group) offers(c Controller) bool {
	return slices.Contains(g.words("cgroup.controllers"), string(c))
}
