package api

import (
	"reflect"

	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/store/logs"
)

// operation is what the OpenAPI file says of a route, besides its role.
type operation struct {
	id, summary string
	query       []parameter
	headers     []parameter
	body        content
	result      content
	created     bool // it answers 201 when it makes something
}

type parameter struct{ name, kind, about string }

// content is a body: none, one of a media type, or JSON of a Go type.
type content struct {
	media string
	of    reflect.Type
}

func document[T any]() content { return content{"application/json", reflect.TypeFor[T]()} }
func lines[T any]() content    { return content{"application/x-ndjson", reflect.TypeFor[T]()} }

var (
	archive = content{media: "application/gzip"}

	deleteData = parameter{"delete_data", "boolean", "Delete the data too"}
	reveal     = parameter{"reveal", "boolean", "Give the values"}
	last       = parameter{"last", "integer", "Begin with only this many of the latest"}
	follow     = parameter{"follow", "boolean", "Go on with new ones"}
	logsSince  = parameter{"since", "string", "Leave out lines before this RFC 3339 time"}
	only       = parameter{"instance", "string", "Only this instance, as APP or APP/NAME"}
)

func readEnv(id, whose string) operation {
	return operation{id: id, summary: "List the secrets of " + whose, query: []parameter{reveal}, result: document[[]types.Variable]()}
}

func changeEnv(id, whose string) operation {
	return operation{id: id, summary: "Change the secrets of " + whose, body: document[types.EnvChange](), result: document[types.EnvChanged]()}
}

func readSettings(id, whose string) operation {
	return operation{id: id, summary: "List the settings of " + whose + ", and where each comes from", result: document[[]types.Setting]()}
}

func changeSettings(id, whose string) operation {
	return operation{id: id, summary: "Change the settings of " + whose, body: document[types.SettingsChange](), result: document[types.SettingsChanged]()}
}

func overview(id, summary string) operation {
	return operation{id: id, summary: summary, result: document[types.Overview](), query: []parameter{
		{"search", "string", "Part of a name or of a custom host, or a whole host"},
		{"phase", "string", "Only those in this phase; asleep takes in parked"},
		{"after", "string", "Begin after this name"},
		{"before", "string", "End before this name"},
	}}
}

func usage(id, summary string) operation {
	return operation{id: id, summary: summary, result: document[types.Usage](), query: []parameter{
		{"since", "string", "The start of the period, in RFC 3339; by default the start of this month in UTC"},
		{"until", "string", "The end of the period, which is not included; by default now"},
	}}
}

func command(id, summary string) operation {
	return operation{id: id, summary: summary + ", and wait for the outcome", result: document[types.Status]()}
}

var operations = map[string]operation{
	"GET /v1/openapi.yaml": {id: "getOpenAPI", summary: "Get this file", result: content{media: "application/yaml"}},
	"GET /v1/autosleep":    {id: "getAutosleep", summary: "Say whether the node sleeps and wakes apps by itself", result: document[journal.Autosleep]()},
	"PUT /v1/autosleep":    {id: "setAutosleep", summary: "Change that; give both fields", body: document[journal.Autosleep](), result: document[journal.Autosleep]()},
	"POST /v1/upgrade":     {id: "upgrade", summary: "Hand over to the binary on the node's disk", body: document[types.Upgrade](), result: document[types.Upgraded]()},
	"GET /v1/backup":       {id: "backUp", summary: "Get the node's state, keys and releases; a failure leaves the archive unfinished", result: archive},
	"POST /v1/keys/rotate": {id: "rotateKeys", summary: "Replace the keys that sign and seal", body: document[types.Rotation](), result: document[types.Rotated]()},
	"GET /v1/tokens":       {id: "listTokens", summary: "List the tokens", result: document[[]types.Token]()},
	"POST /v1/tokens": {
		id: "createToken", summary: "Make a token, whose secret only this answer has", created: true,
		body: document[types.TokenRequest](), result: document[types.Token](),
	},
	"DELETE /v1/tokens/{token}":        {id: "revokeToken", summary: "Remove a token", result: document[types.Token]()},
	"GET /v1/overview":                 overview("getOverview", "List a page of instances with their last day, and count them all"),
	"GET " + appPath + "/overview":     overview("getAppOverview", "The same for one app"),
	"GET /v1/savings":                  {id: "getSavings", summary: "Compare the memory in use with what always-on would take", result: document[types.Savings]()},
	"GET /v1/usage":                    usage("getUsage", "Say what each instance has used in a period"),
	"GET " + appPath + "/usage":        usage("getAppUsage", "The same for one app"),
	"GET /metrics":                     {id: "getMetrics", summary: "Get this node's metrics, for Prometheus", result: content{media: "text/plain"}},
	"POST /v1/sign-ins":                {id: "offerSignIn", summary: "Make a link that lets one browser into the console, as the caller", created: true, result: document[types.SignIn]()},
	"GET " + instancePath + "/history": {id: "getHistory", summary: "Get an instance's last day and latest wakes", result: document[types.History]()},
	"GET /v1/events":                   {id: "getEvents", summary: "Stream events, oldest first", query: []parameter{only, last, follow}, result: lines[journal.Event]()},
	"GET /v1/instances":                {id: "listInstances", summary: "List every instance", result: document[[]types.Status]()},

	"GET /v1/recovery": {
		id: "getRecovery", summary: "Say whether the node could be rebuilt from its bucket", result: document[types.Recovery](),
		query: []parameter{{"try_write", "boolean", "Also write and delete one small object in the bucket"}},
	},
	"POST /v1/keys/recovery": {id: "exportRecoveryKey", summary: "Get the key that such a rebuild needs", body: document[types.KeyRequest](), result: document[types.RecoveryKey]()},

	"GET /v1/nodes": {id: "listNodes", summary: "List the nodes, as this one sees them", result: document[types.Nodes]()},
	"DELETE /v1/nodes/{node}": {
		id: "removeNode", summary: "Remove a node that has nothing", result: document[types.Node](),
		query: []parameter{{"force", "boolean", "It is lost: give its instances to others, with what the bucket has of their data"}},
	},
	"POST /v1/nodes/{node}/drain":    {id: "drainNode", summary: "Keep new instances from a node, and move those that it has", result: lines[types.Moved]()},
	"DELETE /v1/nodes/{node}/drain":  {id: "undrainNode", summary: "Let a node take new instances again", result: document[types.Node]()},
	"POST " + instancePath + "/move": {id: "move", summary: "Give an instance to another node, while requests wait", body: document[types.Destination](), result: document[types.Moved]()},
	"POST /v1/invitations":           {id: "invite", summary: "Make a token with which one machine can join", body: document[types.InvitationRequest](), result: document[types.Invitation]()},

	"DELETE " + appPath:            {id: "removeApp", summary: "Remove an app", query: []parameter{deleteData}, result: document[types.Removed]()},
	"GET " + appPath + "/releases": {id: "listReleases", summary: "List the releases, oldest first", result: document[[]types.Release]()},
	"POST " + appPath + "/releases": {
		id: "ship", summary: "Make a release of a gzipped tar, which the trailer Torpor-Digest may follow", body: archive, result: lines[types.ShipLine](),
		query: []parameter{
			{"channel", "string", "Where it is meant to go, so that conflicts show before the build"},
			{"preview", "string", "The preview that it is for"},
			{"swap", "string", "In place of the manifest's deploy.swap"},
			{"commit", "string", "The whole hash of the git commit that the files come from"},
			{"message", "string", "That commit's message"},
			{"author", "string", "That commit's author"},
			{"branch", "string", "That commit's branch"},
			{"changed", "boolean", "The files have changes that are not committed"},
		},
	},
	"GET " + appPath + "/git/info/refs": {
		id: "getGitRefs", summary: "Begin a git push; also at /{app}.git/info/refs, and with the token as a Basic password",
		query: []parameter{{"service", "string", "Must be git-receive-pack"}}, result: content{media: gitRefsType},
	},
	"POST " + appPath + "/git/git-receive-pack": {
		id: "gitPush", summary: "Receive a git push, and deploy its branches", body: content{media: gitPushType}, result: content{media: gitResultType},
	},
	"POST " + appPath + "/git/info/lfs/objects/batch": {
		id: "refuseLFS", summary: "Tell Git LFS, with status 422, that its files are not taken", result: content{media: "application/vnd.git-lfs+json"},
	},
	"GET " + appPath + "/progress": {
		id: "getProgress", summary: "Say how far a change has come", result: document[types.Progress](),
		query: []parameter{{"since", "string", "The time that the change returned; required"}, {"channel", "string", "Only this channel"}, only},
	},
	"GET " + appPath + "/channels":      {id: "listChannels", summary: "List the channels", result: document[[]types.Channel]()},
	"PUT " + channelPath:                {id: "promote", summary: "Point a channel to a release", body: document[types.Promotion](), result: document[types.Promoted]()},
	"DELETE " + channelPath:             {id: "removeChannel", summary: "Remove a channel that nothing follows", result: document[types.Channel]()},
	"POST " + channelPath + "/rollback": {id: "rollBack", summary: "Move a channel back", body: document[types.Rollback](), result: document[types.Promoted]()},
	"GET " + appPath + "/env":           readEnv("getAppEnv", "an app"),
	"PATCH " + appPath + "/env":         changeEnv("changeAppEnv", "an app"),
	"GET /v1/config":                    readSettings("getNodeConfig", "the node"),
	"PATCH /v1/config":                  changeSettings("changeNodeConfig", "the node"),
	"GET " + appPath + "/config":        readSettings("getAppConfig", "an app"),
	"PATCH " + appPath + "/config":      changeSettings("changeAppConfig", "an app"),
	"GET " + instancePath + "/config":   readSettings("getInstanceConfig", "an instance"),
	"PATCH " + instancePath + "/config": changeSettings("changeInstanceConfig", "an instance"),
	"GET " + appPath + "/preview-env":   readEnv("getPreviewEnv", "an app's previews"),
	"PATCH " + appPath + "/preview-env": changeEnv("changePreviewEnv", "an app's previews"),
	"POST " + appPath + "/compare": {
		id: "compare", summary: "Say what a deploy would meet, and change nothing", body: document[types.Comparison](), result: document[types.Compared](),
	},
	"POST " + channelPath + "/rehearse": {
		id: "rehearse", summary: "Run a release's migration on a copy of each follower's data, and change nothing",
		body: document[types.Rehearsal](), result: lines[types.Rehearsed](),
	},
	"PUT " + appPath + "/previews/{instance}": {
		id: "deployPreview", summary: "Make or update a preview", body: document[types.Preview](), result: document[types.Promoted](),
	},
	"GET " + appPath + "/instances":  {id: "listAppInstances", summary: "List an app's instances", result: document[[]types.Status]()},
	"POST " + appPath + "/instances": {id: "importInstances", summary: "Add instances, all or none", body: document[types.Import](), result: document[types.Imported]()},

	"GET " + instancePath: {id: "getStatus", summary: "Get an instance's status", result: document[types.Status]()},
	"PUT " + instancePath: {
		id: "saveInstance", summary: "Make or change an instance; safe to repeat", created: true,
		headers: []parameter{{"If-None-Match", "string", "With *, only make it; the answer is 412 if it exists"}},
		body:    document[types.InstanceChange](), result: document[types.Saved](),
	},
	"PATCH " + instancePath:           {id: "changeInstance", summary: "Change an instance", body: document[types.InstanceChange](), result: document[types.Saved]()},
	"DELETE " + instancePath:          {id: "removeInstance", summary: "Remove an instance", query: []parameter{deleteData}, result: document[types.Removed]()},
	"GET " + instancePath + "/why":    {id: "getWhy", summary: "Explain an instance's phase", result: document[types.Why]()},
	"GET " + instancePath + "/timers": {id: "getTimers", summary: "List an instance's timers", result: document[types.Timers]()},
	"GET " + instancePath + "/logs":   {id: "getLogs", summary: "Stream an instance's log", query: []parameter{last, follow, logsSince}, result: lines[logs.Line]()},
	"GET " + instancePath + "/env":    readEnv("getInstanceEnv", "an instance"),
	"PATCH " + instancePath + "/env":  changeEnv("changeInstanceEnv", "an instance"),
	"POST " + instancePath + "/seeds": {id: "addSeed", summary: "Upload a gzipped tar for one promotion, within a day, to plant", body: archive, result: document[types.Seed]()},
	"POST " + instancePath + "/retry": {id: "retry", summary: "Let an instance try a failed release again", result: document[types.Promoted]()},
	"POST " + instancePath + "/rollback": {
		id: "rollBackInstance", summary: "Pin one instance to an earlier release, until it is retried or its channel moves",
		body: document[types.Rollback](), result: document[types.Promoted](),
	},
	"POST " + instancePath + "/exec": {
		id: "exec", summary: "Run a command, with the body as its input", query: []parameter{{"arg", "array", "The command and its arguments"}},
		body: content{media: "application/octet-stream"}, result: lines[types.ExecLine](),
	},
	"POST " + instancePath + "/terminal": {
		id: "execOnTerminal", summary: "Run a command on a terminal, with keys and sizes as the body",
		query: []parameter{
			{"arg", "array", "The command and its arguments"},
			{"term", "string", "The value of TERM; by default xterm"},
			{"rows", "integer", "By default 24"},
			{"columns", "integer", "By default 80"},
		},
		body: lines[types.TerminalInput](), result: lines[types.ExecLine](),
	},
	"POST " + instancePath + "/schedules/{schedule}/run": {id: "runSchedule", summary: "Run a schedule now, and wait for the outcome", result: document[journal.Run]()},

	"GET " + instancePath + "/data": {
		id: "pullData", summary: "Get an instance's data, as it is or was; a failure leaves the archive unfinished", result: archive,
		query: []parameter{{"snapshot", "string", "As in this snapshot"}, {"at", "string", "As it was at this RFC 3339 time"}},
	},
	"PUT " + instancePath + "/data":                    {id: "pushData", summary: "Replace an instance's data with a gzipped tar", body: archive, result: document[types.Restored]()},
	"GET " + instancePath + "/snapshots":               {id: "listSnapshots", summary: "List an instance's snapshots", result: document[types.Snapshots]()},
	"POST " + instancePath + "/snapshots":              {id: "takeSnapshot", summary: "Copy an instance's data", created: true, result: document[types.Snapshot]()},
	"DELETE " + instancePath + "/snapshots/{snapshot}": {id: "removeSnapshot", summary: "Delete a snapshot", result: document[types.Snapshot]()},
	"POST " + instancePath + "/restore":                {id: "restoreData", summary: "Put an instance's data back as it was", body: document[types.Restore](), result: document[types.Restored]()},
	"POST " + instancePath + "/reset":                  {id: "resetData", summary: "Give an instance an empty data directory", result: document[types.Restored]()},
	"POST " + instancePath + "/verify":                 {id: "verifyData", summary: "Restore the bucket's latest copy to scratch, and check it", result: document[types.Verified]()},
	"POST " + instancePath + "/fork":                   {id: "fork", summary: "Make a preview with a copy of an instance's data", body: document[types.Fork](), result: document[types.Promoted]()},

	"POST " + instancePath + "/wake":    command("wake", "Wake an instance"),
	"POST " + instancePath + "/sleep":   command("sleep", "Drain an instance and put it to sleep"),
	"POST " + instancePath + "/stop":    command("stop", "Stop an instance, so that nothing wakes it"),
	"POST " + instancePath + "/start":   command("start", "Undo a stop"),
	"POST " + instancePath + "/restart": command("restart", "Replace an instance's launches"),
}
