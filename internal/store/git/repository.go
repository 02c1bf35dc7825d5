package git

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/torpor-host/torpor/internal/core/commit"
	"github.com/torpor-host/torpor/internal/sys/fstree"
)

const (
	// openMarker is a file that exists from [Open] until [Repository.Close].
	openMarker = "torpor-open"
	// lastRef names the last commit that was pushed, even if no branch took it.
	lastRef = "refs/torpor/last"
	// blockSize is the least that a file is taken to cost on disk.
	blockSize = 4 << 10
)

// settings are the configuration of every repository. No file of the machine or of a push can change them.
var settings = []string{
	"receive.unpackLimit=1",            // A pack stays compressed, so it takes no more disk than was sent.
	"receive.shallowUpdate=true",       // CI usually has a shallow clone.
	"receive.advertiseAtomic=false",    // A deploy cannot be taken back when a later branch fails.
	"receive.denyDeleteCurrent=ignore", // The hook decides.
	"receive.autoGC=false",
	"gc.autoDetach=false",
	"gc.pruneExpire=now",
	"pack.threads=1",
	"pack.windowMemory=64m",
	"core.bigFileThreshold=32m",
}

// Repository is a bare repository that receives pushes. It only spares the next push from sending
// what an earlier one sent: no release needs it, so it is deleted whenever it is in doubt.
type Repository struct {
	dir string
	git program
}

// Open makes a repository if need be. If the last user did not close it, as after a crash, it may have stale locks
// and half a push, so Open begins afresh. Several goroutines may use the result, but dir must not be opened twice.
func Open(ctx context.Context, dir string) (*Repository, error) {
	r := &Repository{dir: dir, git: program{env: []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "GIT_DIR=" + dir, "LC_ALL=C",
		"GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1", "GIT_NO_REPLACE_OBJECTS=1",
		"GIT_ALLOC_LIMIT=1g", // A small delta can claim to make an object of any size.
	}}}
	for _, setting := range settings {
		r.git.flags = append(r.git.flags, "-c", setting)
	}
	if _, err := os.Lstat(r.path(openMarker)); err == nil {
		if err := fstree.Remove(dir); err != nil {
			return nil, err
		}
	}
	if err := r.prepare(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("prepare the repository: %w", err), fstree.Remove(dir))
	}
	return r, nil
}

func (r *Repository) path(elem ...string) string { return filepath.Join(r.dir, filepath.Join(elem...)) }

func (r *Repository) prepare(ctx context.Context) error {
	hook := r.path("hooks", "update")
	err := errors.Join(
		os.MkdirAll(r.path("hooks"), 0o700),
		os.MkdirAll(r.path("info"), 0o700),
		os.WriteFile(r.path(openMarker), nil, 0o600),
		os.WriteFile(hook, []byte(updateHook), 0o700),
		// This makes an archive have the files that a checkout would.
		os.WriteFile(r.path("info", "attributes"), []byte("* -export-ignore -export-subst\n"), 0o600),
	)
	if err != nil {
		return err
	}
	if err := unix.Access(hook, unix.X_OK); err != nil { // Git would pass over the hook, and accept pushes without a deploy.
		return fmt.Errorf("%s cannot be executed, as on a file system that is mounted noexec: %w", hook, err)
	}
	if _, err := os.Lstat(r.path("HEAD")); err == nil {
		return nil
	}
	return r.git.run(context.WithoutCancel(ctx), io.Discard, "init", "--quiet", "--bare", "--template=")
}

// Close ends the use of the repository, which nothing else may be using. If it has grown, Close has git drop
// what no ref needs. If it is still larger than limit, or git fails, Close deletes it.
func (r *Repository) Close(ctx context.Context, limit int64) error {
	size := r.Size()
	args := []string{"gc", "--quiet", "--auto"}
	if size > limit {
		args = []string{"gc", "--quiet"}
	}
	if err := r.git.run(ctx, io.Discard, args...); err != nil || size > limit && r.Size() > limit {
		return errors.Join(err, fstree.Remove(r.dir))
	}
	return os.Remove(r.path(openMarker))
}

// Size returns about how much disk the repository's history takes.
func (r *Repository) Size() (size int64) {
	for _, part := range []string{"objects", "refs", "packed-refs", "shallow"} {
		// What is missing, or has just been renamed by a push, is not counted.
		_ = filepath.WalkDir(r.path(part), func(_ string, entry fs.DirEntry, err error) error {
			if err != nil {
				return nil
			}
			if info, err := entry.Info(); err == nil {
				size += max(info.Size(), blockSize)
			}
			return nil
		})
	}
	return size
}

// Branches returns the names of the branches.
func (r *Repository) Branches(ctx context.Context) ([]string, error) {
	var names strings.Builder
	err := r.git.run(ctx, &names, "for-each-ref", "--format=%(refname:lstrip=2)", branchPrefix)
	return strings.FieldsFunc(names.String(), func(c rune) bool { return c == '\n' }), err
}

// DeleteBranch deletes a branch if it exists.
func (r *Repository) DeleteBranch(ctx context.Context, branch string) error {
	return r.git.run(ctx, io.Discard, "update-ref", "-d", branchPrefix+branch)
}

// Head returns the commit that a branch is at, or "" if there is no such branch.
func (r *Repository) Head(ctx context.Context, branch string) string {
	id, _ := r.git.ask(ctx, "show-ref", "--verify", "--hash", branchPrefix+branch) // It fails if there is none.
	return id
}

// Commit describes a commit, without its branch.
func (r *Repository) Commit(ctx context.Context, id string) (commit.Commit, error) {
	return r.git.commitAt(ctx, id)
}

// Remember keeps a commit known to senders until the next call. So the push that
// mends a failed deploy need not send the failed commit again.
func (r *Repository) Remember(ctx context.Context, id string) {
	// Git records where a shallow history ends only once a branch takes it. A ref to it would count as damage.
	if r.git.run(ctx, io.Discard, "rev-list", "--quiet", id, "--not", "--all") == nil {
		_ = r.git.run(ctx, io.Discard, "update-ref", lastRef, id) // If another push has the ref locked, that one is remembered.
	}
}
