package doctor

import (
	"context"
	"errors"
	"fmt"

	"github.com/torpor-host/torpor/internal/runtime/portguard"
	"github.com/torpor-host/torpor/internal/runtime/runner/docker"
	"github.com/torpor-host/torpor/internal/runtime/runner/process"
	"github.com/torpor-host/torpor/internal/sys/cgroup"
)

func (p Subject) checkCgroups() Finding {
	const weaker = ", so apps can have no limits, and a process can outlive its app"
	if p.NoCgroups {
		return warn("they are turned off"+weaker, "remove no_cgroups from the settings")
	}
	own, err := cgroup.Own()
	if err != nil {
		return warn(err.Error()+weaker, "boot Linux with systemd.unified_cgroup_hierarchy=1")
	}
	if !own.MayDivide() {
		return warn(fmt.Sprintf("this user may make none in %s%s", own.Group, weaker),
			"run the node as root, as `torpor install` does; in a container, mount /sys/fs/cgroup for writing")
	}
	if lacking := own.Lacking(); len(lacking) > 0 {
		return warn("there is no controller for "+list(lacking)+", so an app with such a limit will not start",
			"remove cgroup_disable from the kernel's command line, or add cgroup_enable=memory")
	}
	if len(own.V1) > 0 {
		return ok("hybrid, with limits on memory, cpu and pids")
	}
	return ok("version 2, with limits on memory, cpu and pids")
}

func checkLandlock() Finding {
	version := process.FindLandlock()
	if warning := version.Warning(); warning != "" {
		return warn(warning, "boot Linux 6.2 or later, with landlock in its lsm= list if it has one")
	}
	return ok(fmt.Sprintf("version %d", version))
}

func (p Subject) checkReach() Finding {
	const remedy = "run the node as root, with cgroups, on Linux 5.12 or later; until then, have apps listen on $HOST, and give databases passwords"
	if p.NoCgroups {
		return warn(portguard.Warning(errors.New("cgroups are turned off")), remedy)
	}
	own, err := cgroup.Own()
	if err != nil {
		return warn(portguard.Warning(err), remedy)
	}
	guard, err := portguard.Open("doctor", own.Group)
	if err != nil {
		return warn(portguard.Warning(err), remedy)
	}
	_ = guard.Close() // The guard was opened only as a test.
	return ok("the kernel keeps other machines and other apps from apps' ports")
}

func checkDocker(ctx context.Context) Finding {
	version, err := docker.EngineVersion(ctx)
	if err != nil {
		return warn(err.Error(), "install and start Docker, if an app is to have an image or a dockerfile; others need none")
	}
	return ok("engine " + version)
}
