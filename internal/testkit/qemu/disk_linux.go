package qemu

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// makeDisk writes a file system with the tests of the current directory as
// /init, and the given programs of this machine in /bin.
func makeDisk(ctx context.Context, path string, programs []string) error {
	build := exec.CommandContext(ctx, "go", "test", "-c", "-race=false", "-vet=off", "-ldflags=-s -w", "-o", path)
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build the tests: %w\n%s", err, output)
	}
	disk := archive{has: map[string]bool{"/": true}}
	err := disk.addFile("/init", path)
	for _, program := range programs {
		err = errors.Join(err, disk.addProgram(ctx, program))
	}
	disk.add("TRAILER!!!", 0, nil)
	return errors.Join(err, os.WriteFile(path, disk.Bytes(), 0o600))
}

// archive is in the "newc" format of cpio, which the kernel unpacks.
type archive struct {
	bytes.Buffer
	has map[string]bool
}

func (a *archive) addProgram(ctx context.Context, name string) error {
	path, err := exec.LookPath(name)
	if err != nil {
		return err
	}
	libraries, _ := exec.CommandContext(ctx, "ldd", path).Output() // It fails for a static program.
	for word := range strings.FieldsSeq(string(libraries)) {
		if filepath.IsAbs(word) {
			err = errors.Join(err, a.addFile(word, word))
		}
	}
	return errors.Join(err, a.addFile("/bin/"+name, path))
}

func (a *archive) addFile(name, source string) error {
	content, err := os.ReadFile(source)
	a.addDir(filepath.Dir(name))
	a.add(name, syscall.S_IFREG|0o755, content)
	return err
}

func (a *archive) addDir(name string) {
	if !a.has[name] {
		a.addDir(filepath.Dir(name))
		a.add(name, syscall.S_IFDIR|0o755, nil)
	}
}

func (a *archive) add(name string, mode int, content []byte) {
	if a.has[name] {
		return
	}
	a.has[name] = true
	a.WriteString("070701")
	// inode, mode, user, group, links, time, size, two pairs of device numbers, the name's size, checksum
	for _, field := range []int{len(a.has), mode, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(name) + 1, 0} {
		a.Write(fmt.Appendf(nil, "%08x", field))
	}
	for _, part := range [][]byte{[]byte(name + "\x00"), content} {
		a.Write(part)
		a.Write(make([]byte, -a.Len()&3))
	}
}
