package process

import "golang.org/x/sys/unix"

// mountCovers gives this thread, and the programs that it starts, mounts of their own with the covers in place.
// Where the node may not do that, as in a container, it does nothing: the launch still has its name in $USER.
func mountCovers(covers []cover) {
	if len(covers) == 0 || unix.Unshare(unix.CLONE_NEWNS) != nil {
		return
	}
	// The machine's later mounts still arrive, and this keeps the covers from reaching the machine.
	if unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, "") != nil {
		return
	}
	for _, c := range covers {
		_ = unix.Mount(c.source, c.target, "", unix.MS_BIND, "")
	}
}
