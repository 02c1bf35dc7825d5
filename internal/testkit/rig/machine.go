package rig

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
)

var addresses atomic.Int32

// OwnAddress returns an address that no other test takes while its node is down.
func OwnAddress() string {
	serial, pid := int(addresses.Add(1)), os.Getpid()
	if runtime.GOOS != "linux" { // Only Linux answers on all of 127/8.
		return fmt.Sprintf("127.0.0.1:%d", 10000+(pid*200+serial)%10000)
	}
	return fmt.Sprintf("127.%d.%d.%d:0", 1+pid/256%250, pid%256, 1+serial%250)
}

// Cgroup returns the directory of the cgroup that holds the node's launches, if any.
func (n *Node) Cgroup() string {
	files, _ := filepath.Glob(filepath.Join(n.State(), "run", "*", "cgroup"))
	for _, file := range files {
		if path, err := os.ReadFile(file); err == nil {
			return string(path)
		}
	}
	return ""
}

// ProcessesIn returns the live processes that work in dir or have their data
// there. It finds none on a system without /proc.
func ProcessesIn(dir string) (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		cwd, _ := os.Readlink(fmt.Sprintf("/proc/%d/cwd", pid))
		env, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
		if strings.HasPrefix(cwd, dir+"/") || bytes.Contains(env, []byte("DATA_DIR="+dir+"/")) {
			pids = append(pids, pid)
		}
	}
	return pids
}
