package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/sys/cgroup"
	"github.com/torpor-host/torpor/internal/testkit/rig"
)

// serverOf returns the directory of the only launch of an instance, and the launch's processes.
func (n *node) serverOf(instance name.Instance) (dir string, pids []int, err error) {
	records, _ := filepath.Glob(filepath.Join(n.State(), "run", "*", "*", "launch.json")) // Glob fails only for a malformed pattern.
	for _, record := range records {
		if text, _ := os.ReadFile(record); strings.Contains(string(text), fmt.Sprintf(`"role":"server","instance":%q`, instance)) {
			dir = filepath.Dir(record)
			pids, err = cgroup.Group(n.Cgroup()).Child(filepath.Base(dir)).Processes()
			return dir, pids, err
		}
	}
	return "", nil, fmt.Errorf("%s has no launch", instance)
}

// startUncached starts an awake instance again, with its runtime dropped from the page
// cache as if no other program had used that. It returns the runtime's files.
func (n *node) startUncached(ctx context.Context, instance name.Instance) ([]string, error) {
	runtime, err := n.runtimeOf(instance)
	err = errors.Join(err, n.sleep(ctx, instance))
	for _, file := range runtime {
		err = errors.Join(err, uncache(file))
	}
	_, failure := n.api.Do(ctx, instance, types.Wake)
	return runtime, errors.Join(err, failure)
}

// runtimeOf returns the files that an instance maps, except those that a program outside the node maps too.
func (n *node) runtimeOf(instance name.Instance) ([]string, error) {
	_, pids, err := n.serverOf(instance)
	files := make(map[string]bool)
	for _, pid := range pids {
		for _, file := range mappedFiles(pid) {
			files[file] = true
		}
	}
	apps := rig.ProcessesIn(n.Dir)
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, notOne := strconv.Atoi(entry.Name()); notOne == nil && !slices.Contains(pids, pid) && !slices.Contains(apps, pid) {
			for _, file := range mappedFiles(pid) {
				delete(files, file)
			}
		}
	}
	return slices.Collect(maps.Keys(files)), err
}

func mappedFiles(pid int) (files []string) {
	mappings, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid)) // The process may have exited.
	for line := range strings.Lines(string(mappings)) {
		if fields := strings.Fields(line); len(fields) == 6 && strings.HasPrefix(fields[5], "/usr/") {
			files = append(files, fields[5])
		}
	}
	return files
}

// residentMiB returns what an instance's cgroup is charged for. The cached pages of
// its runtime count in place of the cgroup's own cache, if they are more.
func (n *node) residentMiB(instance name.Instance, runtime []string) (float64, error) {
	_, pids, err := n.serverOf(instance)
	if err != nil || len(pids) == 0 {
		return 0, errors.Join(err, fmt.Errorf("%s has no process", instance))
	}
	var cached int64
	for _, file := range runtime {
		bytes, err := cachedBytes(file)
		if err != nil {
			return 0, err
		}
		cached += bytes
	}
	charge := cgroup.AccountOf(pids[0]).Charge()
	return float64(charge.Total-charge.Files+max(charge.Files, cached)) / (1 << 20), nil
}

// confinement is a cgroup with a limit on memory, and none on swap, like a small machine.
type confinement struct{ cgroup.Account }

// confine makes a confinement below this process's cgroup, which the lab removes. On a machine
// with only version 2 of cgroups it goes below the root, since no other group with processes can have one.
func (l *lab) confine(bytes int64) (confinement, error) {
	own, err := cgroup.Own()
	if err != nil {
		return confinement{}, err
	}
	parent, limit := own.Top(), "memory.max"
	if v1 := own.V1[cgroup.Memory]; v1 != "" {
		parent, limit = v1, "memory.limit_in_bytes"
	}
	group := parent.Child(filepath.Base(l.dir))
	if err := group.Create(); err != nil {
		return confinement{}, err
	}
	l.onClose(group.Remove)
	return confinement{cgroup.Account{Group: group, V1: limit != "memory.max"}}, os.WriteFile(filepath.Join(string(group), limit), fmt.Append(nil, bytes), 0)
}

// entrance returns the start of a command line that runs the rest in the confinement.
func (c confinement) entrance() []string {
	return []string{"sh", "-c", `echo $$ >"$0/cgroup.procs" && exec "$@"`, string(c.Group)}
}
