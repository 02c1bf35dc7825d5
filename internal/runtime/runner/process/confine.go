package process

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/torpor-host/torpor/internal/runtime/runner"
)

// Landlock is the version of Landlock that the kernel has, or zero for none.
// Landlock lets a process give up its access to files.
type Landlock int

// These are the first versions that can allow a rename across directories, and that can forbid truncation.
const (
	landlockRenames   Landlock = 2
	landlockTruncates Landlock = 3
)

func (v Landlock) confines() bool { return v >= landlockRenames }

// Warning returns a sentence on the protection that this version lacks, or "".
func (v Landlock) Warning() string {
	switch {
	case !v.confines():
		return "this system lacks Landlock, as in Linux 5.19 and later, so apps and tenants that share a user can open " +
			"each other's data, and the node's keys if that user is the node's"
	case v < landlockTruncates:
		return "Landlock here is older than in Linux 6.2, so apps and tenants that share a user can empty " +
			"each other's files, though not open them"
	}
	return ""
}

const ownProgram = "/proc/self/exe"

// ownReads lists the paths that are needed to start the node's own program, even if it is linked dynamically.
var ownReads = []string{ownProgram, "/bin", "/lib", "/lib64", "/usr/bin", "/usr/lib", "/etc/ld.so.cache", "/dev/urandom"}

// confinement lists the files that a process may not use. No path in readOnly contains a symbolic link.
type confinement struct {
	hiding        *hiding  // nil if nothing is hidden
	reads, writes []string // the exceptions to hiding
	readOnly      []string
}

func (c confinement) isZero() bool { return c.hiding == nil && len(c.readOnly) == 0 }

// hiddenFrom returns the directories in which a launch may use only the paths that its spec names.
func (r *Runner) hiddenFrom(spec runner.Spec) []string {
	switch {
	case spec.Own && r.landlock.confines():
		return []string{"/"}
	case spec.Unconfined || spec.Alone && r.closesTmp():
		return nil
	}
	return r.hidden
}

func (l *launch) confine(spec runner.Spec, h *hiding) confinement {
	// The pipe must be writable, because opening /dev/stdout opens the pipe again.
	c := confinement{hiding: h, reads: spec.Reads, writes: append(slices.Clip(spec.Writes), l.file("tmp"), l.file(pipeFile)), readOnly: spec.ReadOnly}
	if spec.Own {
		c.reads = slices.Concat(ownReads, spec.Reads)
	}
	if l.Socket != "" {
		c.writes = append(c.writes, filepath.Dir(l.Socket))
	}
	return c
}

// closesTmp reports whether hiding prevents a launch from creating files
// directly in /tmp. Some programs do that whatever $TMPDIR says.
func (r *Runner) closesTmp() bool {
	return slices.ContainsFunc(r.hidden, func(dir string) bool { return strings.HasPrefix(dir, "/tmp/") })
}

func realPaths(paths []string) (resolved []string, _ error) {
	for _, path := range paths {
		path, err := filepath.EvalSymlinks(path)
		if err != nil {
			return nil, err
		}
		resolved = append(resolved, path)
	}
	return resolved, nil
}
