package doctor

import (
	"context"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/sys/fstree"
)

// With less than this free, changes are about to fail. With less than ten times as much, the doctor warns.
const (
	minFreeBytes = 200 << 20
	minFreeFiles = 5000
)

func checkDisk(ctx context.Context, state string) Finding {
	space, _ := fstree.SpaceOf(state) // The next check says what is wrong with the directory.
	dir := space.Dir
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return fail(dir+" is not a directory that can be opened", "choose another --state")
	}
	if err := unix.Access(dir, unix.W_OK); err != nil {
		return fail(fmt.Sprintf("%s cannot be written: %v", dir, err), "run this as the node's user, or choose another --state")
	}
	return judgeDisk(state, space.FreeBytes, space.FreeFiles, func() []appUse { return largestApps(ctx, state, space.FreeFiles < minFreeFiles) })
}

// judgeDisk returns the finding for the given free space. It calls largest,
// which is slow, only if space is short.
func judgeDisk(state string, bytes, files uint64, largest func() []appUse) Finding {
	remedy := "make room: remove kept data that nobody needs, or lower keep_releases and max_logs"
	free := fmt.Sprintf("%s is free for %s", human.Bytes(int64(bytes)), state)
	if files < 10*minFreeFiles {
		free += fmt.Sprintf(", but there is room for only %d more files", files)
	}
	if bytes < 10*minFreeBytes || files < 10*minFreeFiles {
		if apps := largest(); len(apps) > 0 {
			free += "; the apps that take most are " + list(apps)
			remedy = fmt.Sprintf("`torpor stop %s` keeps that from taking more, and `torpor exec %[1]s` can delete its files; or %s", apps[0].app, remedy)
		}
	}
	switch {
	case bytes < minFreeBytes || files < minFreeFiles:
		return fail(free, remedy)
	case bytes < 10*minFreeBytes || files < 10*minFreeFiles:
		return warn(free, remedy)
	case strings.HasPrefix(state, "/tmp/"):
		return warn(free+", but /tmp may be emptied, and confined apps can make no file in it while the state is there", "choose another --state")
	}
	return ok(free)
}
