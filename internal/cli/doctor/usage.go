package doctor

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/runner/process"
	"github.com/torpor-host/torpor/internal/store/statedir"
)

const (
	// countTime bounds the counting of all apps' files. Each app gets a share of
	// that time, after which its count is cut short.
	countTime  = 20 * time.Second
	maxLargest = 3
)

// appUse is the disk space that an app's releases, data and temporary files use.
type appUse struct {
	app          name.App
	bytes, files int
}

func (u appUse) String() string {
	return fmt.Sprintf("%s (%s in %s)", u.app, human.Bytes(int64(u.bytes)), human.Count(u.files, "file", "files"))
}

// largestApps returns the few apps that take most bytes, or most files, the largest first.
func largestApps(ctx context.Context, dir string, byFiles bool) []appUse {
	dirs := process.LaunchDirs(statedir.Dir(dir).Run())
	entries, _ := os.ReadDir(statedir.Dir(dir).Apps()) // A directory that cannot be read is not counted.
	for _, e := range entries {
		app := name.App(e.Name())
		dirs[app] = append(dirs[app], filepath.Join(statedir.Dir(dir).Apps(), e.Name()))
	}
	var all []appUse
	end := time.Now().Add(countTime)
	for n, app := range slices.Sorted(maps.Keys(dirs)) {
		share, cancel := context.WithTimeout(ctx, time.Until(end)/time.Duration(len(dirs)-n))
		all = append(all, count(share, app, dirs[app]))
		cancel()
	}
	slices.SortStableFunc(all, func(a, b appUse) int {
		if byFiles {
			return cmp.Compare(b.files, a.files)
		}
		return cmp.Compare(b.bytes, a.bytes)
	})
	return all[:min(len(all), maxLargest)]
}

func count(ctx context.Context, app name.App, dirs []string) appUse {
	const blockSize = 512
	use := appUse{app: app}
	for _, dir := range dirs {
		_ = filepath.WalkDir(dir, func(_ string, e fs.DirEntry, _ error) error {
			if e == nil {
				return nil
			}
			if info, err := e.Info(); err == nil {
				use.bytes += int(info.Sys().(*syscall.Stat_t).Blocks) * blockSize
				use.files++
			}
			return ctx.Err()
		})
	}
	return use
}
