package api

import (
	"github.com/torpor-host/torpor/internal/core/token"
	"github.com/torpor-host/torpor/internal/server/api/types"
)

// route is a call, and who may make it.
type route struct {
	pattern string
	role    token.Role
	reach   reach
	handle  handler
}

const (
	appPath      = "/v1/apps/{app}"
	instancePath = appPath + "/instances/{instance}"
	channelPath  = appPath + "/channels/{channel}"
)

const viewer, deployer, admin = token.Viewer, token.Deployer, token.Admin

func (s server) routes() []route { return append(s.nodeRoutes(), s.appRoutes()...) }

// appRoutes returns the routes of apps and their instances.
func (s server) appRoutes() []route {
	routes := []route{
		{"DELETE " + appPath, admin, wholeApp, s.deleteApp},
		{"GET " + appPath + "/overview", viewer, partOfApp, s.getOverview},
		{"GET " + appPath + "/usage", viewer, partOfApp, s.getUsage},
		{"GET " + appPath + "/releases", viewer, partOfApp, s.listReleases},
		{"POST " + appPath + "/releases", deployer, partOfApp, s.postRelease},
		{"POST " + appPath + "/compare", deployer, partOfApp, s.postComparison},
		{"GET " + appPath + "/git/info/refs", deployer, partOfApp, s.getGitRefs},
		{"POST " + appPath + "/git/git-receive-pack", deployer, partOfApp, s.postGitPush},
		{"POST " + appPath + "/git/info/lfs/objects/batch", deployer, partOfApp, s.postLFS},
		{"GET " + appPath + "/progress", deployer, partOfApp, s.getProgress},
		{"GET " + appPath + "/channels", viewer, wholeApp, s.listChannels},
		{"PUT " + channelPath, deployer, wholeApp, s.atSeed(s.putChannel)},
		{"DELETE " + channelPath, deployer, wholeApp, s.deleteChannel},
		{"POST " + channelPath + "/rollback", deployer, wholeApp, s.postRollback},
		{"POST " + channelPath + "/rehearse", deployer, wholeApp, s.postRehearsal},
		{"GET " + appPath + "/env", deployer, wholeApp, s.getEnv},
		{"PATCH " + appPath + "/env", deployer, wholeApp, s.patchEnv},
		{"GET " + appPath + "/config", deployer, wholeApp, s.getSettings},
		{"PATCH " + appPath + "/config", deployer, wholeApp, s.patchSettings},
		{"PUT " + appPath + "/previews/{instance}", deployer, oneInstance, s.atSeed(s.putPreview)},
		{"GET " + appPath + "/preview-env", deployer, partOfApp, forPreviews(s.getEnv)},
		{"PATCH " + appPath + "/preview-env", deployer, partOfApp, forPreviews(s.patchEnv)},
		{"GET " + appPath + "/instances", viewer, partOfApp, s.listInstances},
		{"POST " + appPath + "/instances", deployer, wholeApp, s.importInstances},

		{"GET " + instancePath, viewer, oneInstance, s.getInstance},
		{"PUT " + instancePath, deployer, wholeApp, s.saveInstance},
		{"PATCH " + instancePath, deployer, wholeApp, s.saveInstance},
		{"DELETE " + instancePath, deployer, oneInstance, s.deleteInstance},
		{"GET " + instancePath + "/why", viewer, oneInstance, s.atOwner(s.getWhy)},
		{"GET " + instancePath + "/history", viewer, oneInstance, s.atOwner(s.getHistory)},
		{"GET " + instancePath + "/timers", viewer, oneInstance, s.atOwner(s.getTimers)},
		{"GET " + instancePath + "/logs", deployer, oneInstance, s.atOwner(s.getLogs)},
		{"GET " + instancePath + "/env", deployer, oneInstance, s.getEnv},
		{"PATCH " + instancePath + "/env", deployer, oneInstance, s.patchEnv},
		{"GET " + instancePath + "/config", deployer, oneInstance, s.getSettings},
		{"PATCH " + instancePath + "/config", deployer, wholeApp, s.patchSettings},
		{"POST " + instancePath + "/seeds", deployer, oneInstance, s.atOwner(s.postSeed)},
		{"GET " + instancePath + "/data", deployer, oneInstance, s.atOwner(s.getData)},
		{"PUT " + instancePath + "/data", deployer, oneInstance, s.atOwner(s.putData)},
		{"GET " + instancePath + "/snapshots", deployer, oneInstance, s.atOwner(s.listSnapshots)},
		{"POST " + instancePath + "/snapshots", deployer, oneInstance, s.atOwner(s.postSnapshot)},
		{"DELETE " + instancePath + "/snapshots/{snapshot}", deployer, oneInstance, s.atOwner(s.deleteSnapshot)},
		{"POST " + instancePath + "/restore", deployer, oneInstance, s.atOwner(s.postRestore)},
		{"POST " + instancePath + "/reset", deployer, oneInstance, s.atOwner(s.postReset)},
		{"POST " + instancePath + "/verify", deployer, oneInstance, s.atOwner(s.postVerify)},
		{"POST " + instancePath + "/fork", deployer, wholeApp, s.atOwner(s.postFork)},
		{"POST " + instancePath + "/move", admin, wholeNode, s.postMove},
		{"POST " + instancePath + "/retry", deployer, oneInstance, s.atOwner(s.postRetry)},
		{"POST " + instancePath + "/rollback", deployer, oneInstance, s.atOwner(s.postInstanceRollback)},
		{"POST " + instancePath + "/exec", deployer, oneInstance, s.atOwner(s.postExec)},
		{"POST " + instancePath + "/terminal", deployer, oneInstance, s.atOwner(s.postTerminal)},
		{"POST " + instancePath + "/schedules/{schedule}/run", deployer, oneInstance, s.atOwner(s.runSchedule)},
	}
	for _, command := range []types.Command{types.Wake, types.Sleep, types.Stop, types.Start, types.Restart} {
		routes = append(routes, route{"POST " + instancePath + "/" + string(command), deployer, oneInstance, s.atOwner(s.postCommand(command))})
	}
	return routes
}
