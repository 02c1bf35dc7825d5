package process

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/torpor-host/torpor/internal/runtime/runner"
)

// fileOverride is a file that a launch sees in place of the machine's file at target.
type fileOverride struct{ source, target string }

// writeAccount gives a name to a user that has no account. It writes copies of /etc/passwd and /etc/group,
// each with one more line, that only this launch sees. The machine's files are never changed.
func (l *launch) writeAccount(spec runner.Spec) (overrides []fileOverride, _ error) {
	if spec.User == nil || spec.UserName == "" {
		return nil, nil
	}
	home := getenv(spec.Env, "HOME")
	if strings.ContainsAny(home, ":\n") {
		home = "/"
	}
	for _, list := range []struct{ path, line string }{
		{"/etc/passwd", fmt.Sprintf("%s:x:%d:%d::%s:/bin/sh\n", spec.UserName, spec.User.UID, spec.User.GID, home)},
		{"/etc/group", fmt.Sprintf("%s:x:%d:\n", spec.UserName, spec.User.GID)},
	} {
		known, err := os.ReadFile(list.path)
		if err != nil {
			continue // The machine has no such file to override.
		}
		if len(known) > 0 && !bytes.HasSuffix(known, []byte("\n")) {
			known = append(known, '\n')
		}
		copied := l.file(filepath.Base(list.path))
		if err := writeForAll(copied, append(known, list.line...)); err != nil {
			return nil, err
		}
		overrides = append(overrides, fileOverride{source: copied, target: list.path})
	}
	return overrides, nil
}

// writeForAll makes a file that anyone may read, whatever the umask.
func writeForAll(path string, content []byte) error {
	if err := os.WriteFile(path, content, 0o644); err != nil {
		return err
	}
	return os.Chmod(path, 0o644)
}
