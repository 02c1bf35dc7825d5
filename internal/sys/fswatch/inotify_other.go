//go:build !linux

package fswatch

import "os"

// inotify is never opened on this system, so no tree is ever complete.
type inotify struct{}

func openInotify(*Service) *inotify { return nil }

func (*inotify) add(*os.File) int { return -1 }
func (*inotify) remove(int)       {}
func (*inotify) read()            {}
func (*inotify) close()           {}
