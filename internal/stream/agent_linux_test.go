package stream

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/manifest"
)

// agentHasPages reports whether the lab's agent has a spool, which is the only file that it keeps with no name.
func (l *lab) agentHasPages() bool {
	commands, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, command := range commands {
		if args, _ := os.ReadFile(command); !strings.HasSuffix(string(args), agentArgument+"\x00"+l.dir+"\x00") {
			continue
		}
		files, _ := filepath.Glob(filepath.Join(filepath.Dir(command), "fd", "*"))
		for _, file := range files {
			if target, _ := os.Readlink(file); strings.HasSuffix(target, " (deleted)") {
				return true
			}
		}
	}
	return false
}

func TestAgentThatHasGoneQuietReadsTheNextCommitUnasked(t *testing.T) {
	l := newLab(t)
	l.manifest.Data.SyncEvery = manifest.Duration(time.Hour)
	l.do(execute("db", walMode+insert))
	l.start()
	for range 3 {
		l.sync()
		l.await(func(Status) bool { return !l.agentHasPages() })
		time.Sleep(5 * lookPause)
		l.do(execute("db", insert))
		l.await(func(Status) bool { return l.agentHasPages() })
	}
	l.wantRows("db", l.sync(), 4)
}
