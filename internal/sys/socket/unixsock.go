package socket

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
)

// MaxUnixPath is the longest path that fits a socket address on every supported system.
const MaxUnixPath = 103

// ListenUnix replaces whatever is at path with a socket of the given mode. Closing
// the listener leaves the file.
func ListenUnix(path string, mode fs.FileMode) (net.Listener, error) {
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	short, cleanup, err := shorten(path)
	if err != nil {
		return nil, err
	}
	defer cleanup()
	l, err := net.ListenUnix("unix", &net.UnixAddr{Name: short})
	if err != nil {
		return nil, err
	}
	l.SetUnlinkOnClose(false)
	if err := os.Chmod(path, mode); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// DialUnix connects to the socket at path.
func DialUnix(ctx context.Context, path string) (net.Conn, error) {
	short, cleanup, err := shorten(path)
	if err != nil {
		return nil, err
	}
	defer cleanup()
	return new(net.Dialer).DialContext(ctx, "unix", short)
}

// shorten returns a name for path that fits in a socket address, using a temporary link to
// its directory if necessary. The name is valid until cleanup is called.
func shorten(path string) (short string, cleanup func(), err error) {
	if len(path) <= MaxUnixPath {
		return path, func() {}, nil
	}
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return "", nil, err
	}
	tmp, err := os.MkdirTemp("/tmp", "torpor-") // $TMPDIR may itself be long.
	if err != nil {
		return "", nil, err
	}
	cleanup = func() { _ = os.RemoveAll(tmp) }
	link := filepath.Join(tmp, "d")
	if err := os.Symlink(dir, link); err != nil {
		cleanup()
		return "", nil, err
	}
	return filepath.Join(link, filepath.Base(path)), cleanup, nil
}
