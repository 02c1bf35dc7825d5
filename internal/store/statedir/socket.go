package statedir

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/torpor-host/torpor/internal/sys/socket"
)

const controlSocket = "control.sock"

// ControlSocket returns the path for the control socket. Apps must be able to dial that path
// directly, and it must be the same after a restart. So if the state directory's path is too
// long, the socket goes in a directory under /tmp, which remove deletes.
func (s *State) ControlSocket() (path string, remove func(), err error) {
	path = s.join(controlSocket)
	if len(path) <= socket.MaxUnixPath {
		return path, func() {}, nil
	}
	// The token keeps other users from predicting the name, and creating the directory first.
	sum := sha256.Sum256([]byte(s.Keys.Token("", s.Node) + string(s.Dir)))
	dir := fmt.Sprintf("/tmp/torpor-%x", sum[:12])
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", nil, err
	}
	if info, err := os.Lstat(dir); err != nil || !info.IsDir() || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		return "", nil, fmt.Errorf("%s is not the node's own directory: remove it, or choose a shorter --state", dir)
	}
	return filepath.Join(dir, controlSocket), func() { _ = os.RemoveAll(dir) }, os.Chmod(dir, 0o711)
}

// ContainerSocket returns the path of the control socket for containers, in a
// directory that can be mounted in them.
func (s *State) ContainerSocket() (string, error) {
	dir := filepath.Join(s.Containers(), "control")
	return filepath.Join(dir, controlSocket), errors.Join(os.MkdirAll(dir, 0o700), os.Chmod(dir, 0o711))
}
