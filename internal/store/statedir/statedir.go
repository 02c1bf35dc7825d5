// Package statedir is the directory in which a node keeps everything:
//
//	lock      held by the node that is running
//	control.sock  what apps call
//	private/  keys, catalog, journal, logs and the admin socket; the node's alone
//	apps/     see package workspace
//	run/      see package process
package statedir

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog/sqlite"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/store/keys"
	"github.com/torpor-host/torpor/internal/sys/fstree"
	"github.com/torpor-host/torpor/internal/sys/reserve"
)

// format versions the directory's layout and its files other than the databases.
const format = 1

const (
	privateDir  = "private"
	nodeFile    = "node.json"
	keysFile    = "keys.json"
	rootFile    = "root.key"
	trustedFile = "root.pub"
	catalogFile = "catalog.db"
	journalFile = "journal.db"
)

// Dir is a state directory's absolute path.
type Dir string

// Default returns where the calling user's node keeps its state.
func Default() (Dir, error) {
	if os.Geteuid() == 0 {
		return "/var/lib/torpor", nil
	}
	if base := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(base) {
		return Dir(filepath.Join(base, "torpor")), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("choose a state directory: %w; give one with --state", err)
	}
	return Dir(filepath.Join(home, ".local", "state", "torpor")), nil
}

func (d Dir) join(elem ...string) string { return filepath.Join(string(d), filepath.Join(elem...)) }

// Socket returns the path of the admin socket.
func (d Dir) Socket() string { return d.join(privateDir, "admin.sock") }

// EdgeRelay returns the path of the socket on which the previous node process forwards visitors' requests.
func (d Dir) EdgeRelay() string { return d.join(privateDir, "edge.sock") }

// BearerRelay is like [Dir.EdgeRelay], for API calls that need a token.
func (d Dir) BearerRelay() string { return d.join(privateDir, "bearer.sock") }

// WaitRelay is like [Dir.EdgeRelay], for the waits of durable responses.
func (d Dir) WaitRelay() string { return d.join(privateDir, "wait.sock") }

// Catalog returns the path of the catalog's database.
func (d Dir) Catalog() string { return d.join(privateDir, catalogFile) }

// Journal returns the path of the journal's database.
func (d Dir) Journal() string { return d.join(privateDir, journalFile) }

// Reserve returns the space that is set aside for when the disk is full. The
// databases draw on it automatically.
func (d Dir) Reserve() reserve.Reserve { return reserve.Beside(d.Journal()) }

// Containers returns the directory of the runner for containers.
func (d Dir) Containers() string { return d.join(privateDir, "containers") }

// Certificates returns the directory of the certificates that the node has obtained.
func (d Dir) Certificates() string { return d.join(privateDir, "certificates") }

// Snapshots returns the directory of the snapshots that the node has of instances' data.
func (d Dir) Snapshots() string { return d.join(privateDir, "snapshots") }

// Bucket returns the directory that stands in for a bucket on a node that is given none.
func (d Dir) Bucket() string { return d.join(privateDir, "bucket") }

// Logs returns the directory of instances' logs.
func (d Dir) Logs() string { return d.join(privateDir, "logs") }

// Apps returns the directory of releases and data.
func (d Dir) Apps() string { return d.join("apps") }

// Run returns the directory of launches.
func (d Dir) Run() string { return d.join("run") }

// State is a state directory that this process has locked.
type State struct {
	Dir
	Node name.ID
	Keys *keys.Keys
	Root *keys.Root

	Cluster name.ID            // zero on a standalone node
	PeerKey ed25519.PrivateKey // nil until the node has needed one

	// KeysRotated, unless nil, is called after each attempt to rotate the keys.
	KeysRotated func()

	lock *os.File

	keysMu sync.Mutex // held while a cluster's keys are saved, and while the key files are read together

	recoveryMu sync.Mutex // guards recovery
	recovery   Recovery
}

type nodeRecord struct {
	Format int     `json:"format"`
	ID     name.ID `json:"id"`
}

// Open locks a state directory, and initialises it if it is new. A directory with anything
// missing is refused, because starting empty would look like losing everything.
func Open(ctx context.Context, dir Dir) (*State, error) {
	s, err := lock(dir)
	if err != nil {
		return nil, err
	}
	if _, err = os.Lstat(dir.join(privateDir)); errors.Is(err, fs.ErrNotExist) {
		err = s.create(ctx, name.NewID(), generateKeys)
	} else if err == nil {
		err = s.checkOwner()
	}
	if err == nil {
		err = s.load()
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// lock makes a state directory if need be, and locks it.
func lock(dir Dir) (*State, error) {
	if err := os.MkdirAll(filepath.Dir(string(dir)), 0o755); err != nil {
		return nil, fmt.Errorf("make the state directory: %w", err)
	}
	if err := os.Mkdir(string(dir), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("make the state directory: %w", err)
	}
	s := &State{Dir: dir}
	return s, s.takeLock()
}

// Inherit reads a state that another process has locked. locked is a copy of that process's lock file, which
// the State keeps. If locked is nil, the State is only for reading, and must not be closed.
func Inherit(dir Dir, locked *os.File) (*State, error) {
	s := &State{Dir: dir, lock: locked}
	return s, cmp.Or(s.checkOwner(), s.load())
}

// Lock returns the file that is locked. The lock lasts until every copy of it has been closed.
func (s *State) Lock() *os.File { return s.lock }

// Close unlocks the directory.
func (s *State) Close() error { return s.lock.Close() }

// AllowEntry lets other users pass through the directory, though not list it. A directory that also has
// files other than torpor's is left as it is, because its mode may be protecting them.
func (s *State) AllowEntry() error {
	entries, err := os.ReadDir(string(s.Dir))
	if err != nil || slices.ContainsFunc(entries, func(e fs.DirEntry) bool {
		return !slices.Contains([]string{"lock", controlSocket, privateDir, "apps", "run", "lost+found"}, e.Name())
	}) {
		return err
	}
	info, err := os.Stat(string(s.Dir))
	if err != nil {
		return err
	}
	return os.Chmod(string(s.Dir), info.Mode()|0o011)
}

// lockTimeout is how long to wait for the lock, so that a node can be started right after another was killed. A
// killed node keeps the lock while one of its threads is writing to the disk, or a child has yet to exec.
const lockTimeout = 2 * time.Second

func (s *State) takeLock() (err error) {
	if s.lock, err = os.OpenFile(s.join("lock"), os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return fmt.Errorf("lock the state directory: %w", err)
	}
	for began := time.Now(); ; time.Sleep(lockTimeout / 100) {
		if err = syscall.Flock(int(s.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
			return nil
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) || time.Since(began) > lockTimeout {
			break
		}
	}
	_ = s.lock.Close()
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return fmt.Errorf("another node is already running on %s and holds its lock: stop it, or choose another --state", s.Dir)
	}
	return fmt.Errorf("lock %s: %w", s.lock.Name(), err)
}

// checkOwner keeps root from taking over a user's state. That user could no longer open
// the state afterwards, and could use it to choose what root runs.
func (s *State) checkOwner() error {
	info, err := os.Stat(s.join(privateDir))
	if err != nil {
		return err
	}
	if uid := int(info.Sys().(*syscall.Stat_t).Uid); uid != os.Geteuid() {
		return fmt.Errorf("the state in %s belongs to uid %d: run the node as that user, or choose another --state", s.Dir, uid)
	}
	return nil
}

// create calls makePrivate, after checking that no node has run in the directory.
func (s *State) create(ctx context.Context, id name.ID, fill func(draft string) error) error {
	for _, dir := range []string{s.Apps(), s.Run()} {
		if entries, _ := os.ReadDir(dir); len(entries) > 0 {
			return fmt.Errorf("%s has files but %s is missing: bring it back with `torpor restore`, or choose another --state",
				dir, s.join(privateDir))
		}
	}
	return s.makePrivate(ctx, id, fill)
}

// makePrivate builds the private directory under a temporary name, and renames
// it once it is complete. fill adds the keys.
func (s *State) makePrivate(ctx context.Context, id name.ID, fill func(draft string) error) error {
	draft := s.join(privateDir + draftSuffix)
	node, _ := json.Marshal(nodeRecord{Format: format, ID: id}) // It cannot fail.
	steps := []func() error{
		func() error { return os.RemoveAll(draft) },
		func() error { return os.Mkdir(draft, 0o700) },
		func() error { return writeDurably(filepath.Join(draft, nodeFile), node) },
		func() error { return sqlite.Create(ctx, filepath.Join(draft, catalogFile)) },
		func() error { return journal.Create(ctx, filepath.Join(draft, journalFile)) },
		func() error { return fill(draft) },
		func() error { return fstree.SyncDir(draft) },
		func() error { return os.Rename(draft, s.join(privateDir)) },
		func() error { return fstree.SyncDir(string(s.Dir)) },
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return fmt.Errorf("set up %s: %w", s.Dir, errors.Join(err, os.RemoveAll(draft)))
		}
	}
	return nil
}

func generateKeys(dir string) error {
	content, err := keys.Generate()
	private, public, rootErr := keys.GenerateRoot()
	return errors.Join(err, rootErr, writeDurably(filepath.Join(dir, keysFile), content),
		writeDurably(filepath.Join(dir, rootFile), private), writeDurably(filepath.Join(dir, trustedFile), public))
}

func (s *State) load() error {
	var node nodeRecord
	err := s.read(nodeFile, func(data []byte) error {
		if err := json.Unmarshal(data, &node); err != nil || node.Format == format && node.ID != 0 {
			return err
		}
		return fmt.Errorf("its format is %d and this torpor reads %d: run a newer torpor", node.Format, format)
	})
	if err != nil {
		return err
	}
	s.Node = node.ID
	err = s.read(keysFile, func(data []byte) (err error) {
		s.Keys, err = keys.Parse(data)
		return err
	})
	return cmp.Or(err, s.loadRoot(), s.loadCluster(), s.loadRecovery())
}

// loadRoot reads the root keys. The private key may be missing, because what it
// has signed can still be verified and run.
func (s *State) loadRoot() error {
	err := s.read(trustedFile, func(data []byte) (err error) {
		s.Root, err = keys.ParseRoot(data)
		return err
	})
	if err != nil {
		return err
	}
	s.Root.OnWorker = s.Keys != nil && s.Keys.IsWorker()
	if err := s.read(rootFile, s.Root.SignWith); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (s *State) read(file string, parse func([]byte) error) error {
	path := s.join(privateDir, file)
	data, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("%w; the node will not start without it", err)
	}
	if err := parse(data); err != nil {
		return fmt.Errorf("read %s: %w", path, err)
	}
	return nil
}

func writeDurably(path string, data []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Sync(), f.Close())
}
