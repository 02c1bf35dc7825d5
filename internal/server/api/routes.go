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

// nodeRoutes returns the routes whose paths name no app.
func (s server) nodeRoutes() []route {
	return []route{
		{"GET /v1/openapi.yaml", viewer, anything, getOpenAPI},
		{"GET /v1/autosleep", viewer, anything, s.getAutosleep},
		{"PUT /v1/autosleep", admin, wholeNode, s.putAutosleep},
		{"POST /v1/upgrade", admin, wholeNode, s.postUpgrade},
		{"GET /v1/backup", admin, wholeNode, s.getBackup},
		{"POST /v1/keys/rotate", admin, wholeNode, s.postRotation},
		{"POST /v1/keys/recovery", admin, wholeNode, s.postRecoveryKey},
		{"GET /v1/recovery", admin, wholeNode, s.getRecovery},
		{"GET /v1/tokens", admin, wholeNode, s.listTokens},
		{"POST /v1/tokens", admin, wholeNode, s.postToken},
		{"DELETE /v1/tokens/{token}", admin, wholeNode, s.deleteToken},
		{"GET /v1/nodes", viewer, wholeNode, s.listNodes},
		{"DELETE /v1/nodes/{node}", admin, wholeNode, s.deleteNode},
		{"POST /v1/nodes/{node}/drain", admin, wholeNode, s.postDrain},
		{"DELETE /v1/nodes/{node}/drain", admin, wholeNode, s.deleteDrain},
		{"POST /v1/invitations", admin, wholeNode, s.postInvitation},
		{"GET /v1/events", viewer, anything, s.getEvents},
		{"GET /v1/overview", viewer, anything, s.getOverview},
		{"GET /v1/savings", viewer, anything, s.getSavings},
		{"GET /metrics", viewer, wholeNode, s.getMetrics},
		{"POST /v1/sign-ins", viewer, anything, s.postSignIn},
		{"GET /v1/instances", viewer, anything, s.listInstances},
	}
}

// appRoutes returns the routes of apps and their instances.
func (s server) appRoutes() []route {
	routes := []route{
		{"DELETE " + appPath, admin, wholeApp, s.deleteApp},
		{"GET " + appPath + "/overview", viewer, partOfApp, s.getOverview},
		{"GET " + appPath + "/releases", viewer, partOfApp, s.listReleases},
		{"POST " + appPath + "/releases", deployer, partOfApp, s.postRelease},
		{"GET " + appPath + "/progress", deployer, partOfApp, s.getProgress},
		{"GET " + appPath + "/channels", viewer, wholeApp, s.listChannels},
		{"PUT " + channelPath, deployer, wholeApp, s.atSeed(s.putChannel)},
		{"DELETE " + channelPath, deployer, wholeApp, s.deleteChannel},
		{"POST " + channelPath + "/rollback", deployer, wholeApp, s.postRollback},
		{"GET " + appPath + "/env", deployer, wholeApp, s.getEnv},
		{"PATCH " + appPath + "/env", deployer, wholeApp, s.patchEnv},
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
		{"POST " + instancePath + "/exec", deployer, oneInstance, s.atOwner(s.postExec)},
		{"POST " + instancePath + "/schedules/{schedule}/run", deployer, oneInstance, s.atOwner(s.runSchedule)},
	}
	for _, command := range []types.Command{types.Wake, types.Sleep, types.Stop, types.Start, types.Restart} {
		routes = append(routes, route{"POST " + instancePath + "/" + string(command), deployer, oneInstance, s.atOwner(s.postCommand(command))})
	}
	return routes
}
