package process

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// These are the rights to read, the rights to change anything, and the rights
// that apply to a file and not only to a directory.
const (
	readRights  = unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_READ_DIR | unix.LANDLOCK_ACCESS_FS_EXECUTE
	writeRights = unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE |
		unix.LANDLOCK_ACCESS_FS_REFER | unix.LANDLOCK_ACCESS_FS_REMOVE_DIR | unix.LANDLOCK_ACCESS_FS_REMOVE_FILE |
		unix.LANDLOCK_ACCESS_FS_MAKE_CHAR | unix.LANDLOCK_ACCESS_FS_MAKE_DIR | unix.LANDLOCK_ACCESS_FS_MAKE_REG | unix.LANDLOCK_ACCESS_FS_MAKE_SOCK |
		unix.LANDLOCK_ACCESS_FS_MAKE_FIFO | unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK | unix.LANDLOCK_ACCESS_FS_MAKE_SYM
	fileRights = unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_EXECUTE |
		unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE
)

// FindLandlock returns the version that the kernel has.
func FindLandlock() Landlock { return kernelLandlock() }

var kernelLandlock = sync.OnceValue(func() Landlock {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0
	}
	return Landlock(version)
})

// hiding is a ruleset that keeps a process out of some directories. Building it reads every directory above
// those, which is the slowest part of a start, so it is built on a goroutine while the rest is prepared.
type hiding struct {
	made  chan struct{} // closed once rules and err are set
	rules ruleset
	err   error
}

// beginHiding starts to build the ruleset. It returns nil if there is nothing
// to hide. The caller must close the result.
func beginHiding(dirs []string) *hiding {
	if len(dirs) == 0 {
		return nil
	}
	rights := uint64(readRights | writeRights)
	if FindLandlock() < landlockTruncates {
		rights &^= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	h := &hiding{made: make(chan struct{})}
	go func() {
		defer close(h.made)
		h.rules, h.err = forbidBelow(dirs, rights)
	}()
	return h
}

func (h *hiding) close() {
	if h == nil {
		return
	}
	<-h.made
	if h.err == nil {
		h.rules.close()
	}
}

// except waits for the ruleset, and returns it with the given paths allowed again.
func (h *hiding) except(reads, writes []string) (ruleset, error) {
	<-h.made
	if h.err != nil {
		return ruleset{}, h.err
	}
	return h.rules, errors.Join(h.rules.allowEach(reads, readRights), h.rules.allowEach(writes, h.rules.rights))
}

// forbidBelow returns a ruleset that forbids some rights in the given directories, and nowhere else.
func forbidBelow(dirs []string, rights uint64) (ruleset, error) {
	rules, err := newRuleset(rights)
	if err != nil {
		return ruleset{}, err
	}
	if err := rules.allowAllBut("/", dirs); err != nil {
		rules.close()
		return ruleset{}, err
	}
	return rules, nil
}

// enforce confines this thread and the programs that it starts. Landlock also keeps them from
// inspecting other processes, so they cannot get around it through /proc.
func (c confinement) enforce() error {
	if len(c.readOnly) > 0 && FindLandlock() < landlockTruncates {
		return errors.New("a read-only mount needs Landlock, as in Linux 6.2 and later: remove read_only, and protect the directory by its modes")
	}
	// Build both rulesets before enforcing either, because building one reads directories.
	var layers []ruleset
	if c.hiding != nil {
		rules, err := c.hiding.except(c.reads, c.writes)
		if err != nil {
			return fmt.Errorf("confine the app: %w", err)
		}
		layers = append(layers, rules)
	}
	if len(c.readOnly) > 0 {
		rules, err := forbidBelow(c.readOnly, writeRights)
		if err != nil {
			return fmt.Errorf("confine the app: %w", err)
		}
		defer rules.close()
		layers = append(layers, rules)
	}
	for _, rules := range layers {
		if err := rules.enforce(); err != nil {
			return fmt.Errorf("confine the app: %w", err)
		}
	}
	return nil
}

// ruleset forbids some rights everywhere, except where it is told to allow them.
type ruleset struct {
	fd     uintptr
	rights uint64
}

func newRuleset(rights uint64) (ruleset, error) {
	attr := unix.LandlockRulesetAttr{Handled_access_fs: rights}
	fd, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr.Handled_access_fs), 0)
	if errno != 0 {
		return ruleset{}, fmt.Errorf("make a Landlock ruleset: %w", errno)
	}
	return ruleset{fd: fd, rights: rights}, nil
}

func (r ruleset) close() { _ = unix.Close(int(r.fd)) }

func (r ruleset) enforce() error {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, r.fd, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// allowAllBut allows everything in dir except the excepted directories and their contents.
//
// A Landlock rule covers everything below its directory. So this allows the siblings of each directory
// on the path to an exception. The directories on that path get no rights themselves.
func (r ruleset) allowAllBut(dir string, excepted []string) error {
	if slices.Contains(excepted, dir) {
		return nil
	}
	var ancestors []string
	for _, path := range excepted {
		if rest, below := strings.CutPrefix(path, strings.TrimSuffix(dir, "/")+"/"); below {
			step, _, _ := strings.Cut(rest, "/")
			ancestors = append(ancestors, step)
		}
	}
	slices.Sort(ancestors)
	err := r.allowEntries(dir, ancestors)
	for _, step := range slices.Compact(ancestors) {
		err = errors.Join(err, r.allowAllBut(filepath.Join(dir, step), excepted))
	}
	return err
}

func (r ruleset) allowEntries(dir string, except []string) error {
	f, err := os.Open(dir)
	if err != nil {
		return ignoreUnreachable(err)
	}
	defer func() { _ = f.Close() }()
	entries, err := f.ReadDir(-1)
	for _, e := range entries {
		if e.Type() != os.ModeSymlink && !slices.Contains(except, e.Name()) {
			err = errors.Join(err, r.allow(int(f.Fd()), e.Name(), unix.O_NOFOLLOW, r.rights))
		}
	}
	return err
}

func (r ruleset) allowEach(paths []string, rights uint64) (err error) {
	for _, path := range paths {
		err = errors.Join(err, r.allow(unix.AT_FDCWD, path, 0, rights))
	}
	return err
}

// allow adds a rule for a path. It skips a path that has vanished or takes no
// rule, and that path stays forbidden.
func (r ruleset) allow(dir int, path string, flags int, rights uint64) error {
	fd, err := unix.Openat(dir, path, unix.O_PATH|unix.O_CLOEXEC|flags, 0)
	if err != nil {
		return ignoreUnreachable(err)
	}
	defer func() { _ = unix.Close(fd) }()
	if r.addRule(fd, rights) == unix.EINVAL { // The path is not a directory.
		_ = r.addRule(fd, rights&fileRights)
	}
	return nil
}

func (r ruleset) addRule(fd int, rights uint64) unix.Errno {
	rule := unix.LandlockPathBeneathAttr{Allowed_access: rights, Parent_fd: int32(fd)}
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, r.fd, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
	return errno
}

// ignoreUnreachable drops an error that is about the file, and keeps an error
// that means the node is out of resources.
func ignoreUnreachable(err error) error {
	if errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) || errors.Is(err, unix.ENOMEM) {
		return err
	}
	return nil
}
