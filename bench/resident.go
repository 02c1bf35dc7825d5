package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/torpor-host/torpor/internal/core/name"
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
		if bytes > 200<<10 && os.Getenv("DEBUG") != "" {
			fmt.Println("   ", file, bytes>>10)
		}
		cached += bytes
	}
	charge := cgroup.AccountOf(pids[0]).Charge()
	if os.Getenv("DEBUG") != "" {
		fmt.Printf("%s %+v cached %d\n", instance, charge, cached)
	}
	return float64(charge.Total-charge.Files+max(charge.Files, cached)) / (1 << 20), nil
}
