package process

import "golang.org/x/sys/unix"

// mountOverrides gives this thread, and the programs that it starts, a mount namespace
// with the overrides in place. If the node is not allowed to, as in a container, it
// does nothing. The launch then still has its name in $USER.
func mountOverrides(overrides []fileOverride) {
	if len(overrides) == 0 || unix.Unshare(unix.CLONE_NEWNS) != nil {
		return
	}
	// Slave propagation lets the machine's later mounts in, and keeps the overrides from leaking out.
	if unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, "") != nil {
		return
	}
	for _, c := range overrides {
		_ = unix.Mount(c.source, c.target, "", unix.MS_BIND, "")
	}
}
