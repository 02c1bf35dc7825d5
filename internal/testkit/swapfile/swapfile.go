// Package swapfile turns on a swap file for a test or a benchmark.
//
// Swap is the whole machine's, so only one process has such a file at a time. A shell keeps the
// lock and the file, and gives up both when the process ends, even if the process is killed.
package swapfile

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
)

// Path is where the file is. A file that a loss of power has left there is replaced.
const Path = "/var/tmp/torpor-test.swap"

// script reads sizes. It replaces the file with one of each size, or with none for zero, and answers with a line.
const script = `
PATH=$PATH:/usr/sbin:/sbin
trap '' HUP INT TERM PIPE
umask 077
exec 9>"$0.lock" && flock -w 1200 9 || exit
remove() { swapoff "$0" 2>/dev/null; rm -f "$0"; }
while read -r size; do
	remove
	said=$({ [ "$size" = 0 ] || { fallocate -l "$size" "$0" && mkswap -q "$0" && swapon "$0"; }; } 2>&1) && said=ok
	echo $said
done
remove
[ ! -e "$0" ]
`

// File is the right to use the swap file.
type File struct {
	shell   *exec.Cmd
	sizes   io.WriteCloser
	answers *bufio.Reader
}

// TurnOn waits until no other process has the file, and turns it on with the given size in bytes. It needs root.
func TurnOn(size int64) (_ *File, err error) {
	f := &File{shell: exec.Command("/bin/sh", "-c", script, Path)}
	f.shell.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // A signal to this process's group must not reach it.
	if f.sizes, err = f.shell.StdinPipe(); err != nil {
		return nil, err
	}
	answers, err := f.shell.StdoutPipe()
	if err != nil {
		return nil, err
	}
	f.answers = bufio.NewReader(answers)
	if err := f.shell.Start(); err != nil {
		return nil, err
	}
	if err := f.Resize(size); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// Resize turns the file off, which brings all its pages back. Unless size is zero, it turns on an empty file of that size.
func (f *File) Resize(size int64) error {
	if _, err := io.WriteString(f.sizes, strconv.FormatInt(size, 10)+"\n"); err != nil {
		return fmt.Errorf("ask for a swap file: %w", err)
	}
	answer, err := f.answers.ReadString('\n')
	if err != nil {
		return fmt.Errorf("lock %s: %w", Path, err)
	}
	if answer != "ok\n" {
		return fmt.Errorf("turn on %s: %s", Path, strings.TrimSpace(answer))
	}
	return nil
}

// Close turns the file off and removes it.
func (f *File) Close() error {
	if err := errors.Join(f.sizes.Close(), f.shell.Wait()); err != nil {
		return fmt.Errorf("remove %s: %w", Path, err)
	}
	return nil
}
