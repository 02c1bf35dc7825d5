package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/token"
	"github.com/torpor-host/torpor/internal/store/bundle"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/rig"
)

// startAPINode starts a node whose API is on TCP too.
func startAPINode(t *testing.T, flags ...string) *node {
	t.Helper()
	return startNode(t, append([]string{"--api", rig.OwnAddress()}, flags...)...)
}

var apiAddress = regexp.MustCompile(`for the API on (\S+),`)

// bearer calls the API over TCP with a token.
type bearer struct {
	node        *node
	url, secret string
}

func (n *node) bearer(tokenName string, flags ...string) bearer {
	n.t.Helper()
	secret := n.run(append([]string{"token", "create", tokenName}, flags...)...)
	return bearer{node: n, url: "http://" + apiAddress.FindStringSubmatch(n.Output())[1], secret: strings.TrimSpace(secret)}
}

// remote returns the node as a user on another machine sees it, with the token and no state directory.
func (b bearer) remote() *node {
	far, commands := *b.node, *b.node.Node
	commands.Env = append(slices.Clip(commands.Env), "TORPOR_STATE=/nowhere", "TORPOR_URL="+b.url, "TORPOR_API_TOKEN="+b.secret+"\n")
	far.Node = &commands
	return &far
}

func (b bearer) call(method, target, body string) reply {
	ctx, cancel := context.WithTimeout(b.node.t.Context(), waitTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, b.url+target, strings.NewReader(body))
	if err != nil {
		return reply{err: err}
	}
	if b.secret != "" {
		req.Header.Set("Authorization", "Bearer "+b.secret)
	}
	resp, err := b.node.visitors.RoundTrip(req)
	if err != nil {
		return reply{err: err}
	}
	defer func() { _ = resp.Body.Close() }()
	text, err := io.ReadAll(resp.Body)
	return reply{status: resp.StatusCode, header: resp.Header, body: string(text), err: err}
}

func (b bearer) expect(status int, method, target, body string) string {
	b.node.t.Helper()
	r := b.call(method, target, body)
	if r.err != nil || r.status != status {
		b.node.t.Errorf("%s %s: got %v; want status %d", method, target, r, status)
	}
	return r.body
}

// changes returns who changed what, oldest first.
func (n *node) changes() (all []string) {
	n.t.Helper()
	check.OK(n.t, n.api().Events(n.t.Context(), journal.Query{Last: -1}, func(e journal.Event) error {
		if e.Kind == lifecycle.Changed {
			all = append(all, fmt.Sprintf("%s: %s %s", *e.By, e.Cause, e.Instance))
		}
		return nil
	}))
	return all
}

func packed(t *testing.T, dir string) string {
	t.Helper()
	var archive bytes.Buffer
	_, _, err := bundle.Pack(&archive, dir, bundle.PackOptions{})
	check.OK(t, err)
	return archive.String()
}

// step is a call that succeeds if those before it have been made.
type step struct {
	id, names, body string
	refused         bool // The call needs a cluster, a remote bucket, ACME or a migration, so this node answers with a conflict.
	byGit           bool // Only git can make the call, as push_test.go has it do.
	isQuestion      bool // it has a body, but changes nothing, and so makes no event
}

// everyCall returns a call of each operation. names has the query, and what the path's wildcards stand for.
func everyCall(source, seed, snapshot string) []step {
	const secrets, acme = `{"set": {"KEY": "value"}}`, "instance=acme"
	const settings = `{"set": {"wake.page_after": "3s"}, "add": {"sleep.ignore_sets": "monitors"}, "unset": ["sleep.nap"]}`
	return []step{
		{id: "getTraefik"}, {id: "retryCertificate", body: `{"host": "blog.localhost"}`, refused: true},
		{id: "changeNodeConfig", body: settings}, {id: "getNodeConfig"}, {id: "changeAppConfig", body: settings}, {id: "getAppConfig"},
		{id: "getHealth"}, {id: "getOpenAPI"}, {id: "getAutosleep"}, {id: "setAutosleep", body: `{"sleep": true, "wake": true}`},
		{id: "createToken", body: `{"name": "other", "role": "viewer", "apps": ["blog"], "ttl": "1d"}`},
		{id: "listNodes"}, {id: "invite", body: `{"ttl": "1h"}`, refused: true}, {id: "removeNode", names: "node=other", refused: true},
		{id: "drainNode", names: "node=other", refused: true}, {id: "undrainNode", names: "node=other", refused: true}, {id: "rebalance", refused: true},
		{id: "move", body: `{"node": "other"}`, refused: true},
		{id: "listTokens"}, {id: "revokeToken", names: "token=other"},
		{id: "ship", names: "?channel=stable&swap=hold", body: source}, {id: "listReleases"}, {id: "compare", body: `{}`, isQuestion: true},
		{id: "promote", names: "channel=canary", body: `{"release": "v1"}`}, {id: "listChannels"},
		{id: "rollBack", names: "channel=stable", body: `{"release": "v1", "retry": true}`}, {id: "removeChannel", names: "channel=canary"},
		{id: "getProgress", names: "?since=2020-01-01T00:00:00Z&channel=stable"},
		{id: "changePreviewEnv", body: secrets}, {id: "getPreviewEnv"},
		{id: "addSeed", names: "instance=pr-1", body: seed},
		{id: "deployPreview", names: "instance=pr-1", body: `{"release": "v1", "ttl": "1h", "no_wake": true}`},
		{id: "saveInstance", names: acme, body: `{"hosts": ["acme.test"]}`}, {id: "changeInstance", names: acme, body: `{"add_hosts": ["b.test"]}`},
		{id: "rehearse", names: "channel=stable", body: `{"release": "v1"}`, refused: true}, {id: "rollBackInstance", names: acme, body: `{"release": "v1", "force": true}`},
		{id: "importInstances", body: `{"rows": [{"instance": "blog/third"}]}`},
		{id: "changeInstanceEnv", names: acme, body: secrets}, {id: "getInstanceEnv", names: acme + "?reveal=true"},
		{id: "changeInstanceConfig", names: acme, body: settings}, {id: "getInstanceConfig", names: acme},
		{id: "changeAppEnv", body: `{"set": {"KEY": "value"}, "stage": true}`}, {id: "getAppEnv"},
		{id: "stop"}, {id: "start"}, {id: "restart"}, {id: "sleep"}, {id: "wake"},
		{id: "runSchedule", names: "schedule=sweep"}, {id: "getTimers"}, {id: "exec", names: "?arg=cat", body: "input"},
		{id: "execOnTerminal", names: "?arg=true&term=vt220&rows=30&columns=100"},
		{id: "getGitRefs", byGit: true}, {id: "gitPush", byGit: true}, {id: "refuseLFS", byGit: true},
		{id: "getStatus"}, {id: "getWhy"}, {id: "getLogs", names: "?last=5"}, {id: "getEvents", names: "?last=50"},
		{id: "takeSnapshot"}, {id: "listSnapshots"}, {id: "pullData", names: "?snapshot=" + snapshot}, {id: "pushData", body: seed},
		{id: "restoreData", body: `{"snapshot": "` + snapshot + `"}`}, {id: "fork", body: `{"name": "copy", "ttl": "1h"}`},
		{id: "removeSnapshot", names: "snapshot=" + snapshot}, {id: "resetData"}, {id: "verifyData", refused: true},
		{id: "getOverview", names: "?search=blog&after=a"}, {id: "getAppOverview", names: "?phase=awake&before=z"}, {id: "getSavings"}, {id: "getHistory"},
		{id: "getUsage"}, {id: "getAppUsage", names: "?since=2020-01-31T00:00:00Z"}, {id: "getMetrics"}, {id: "offerSignIn"},
		{id: "listInstances"}, {id: "listAppInstances"},
		{id: "retry", names: "app=broken"}, {id: "backUp"}, {id: "getRecovery"}, {id: "exportRecoveryKey", body: `{}`, refused: true},
		{id: "rotateKeys", body: `{"distrust": true}`},
		{id: "removeInstance", names: acme + "?delete_data=true"}, {id: "removeApp"}, {id: "upgrade", body: `{"timeout": "1m"}`},
	}
}

// described is an operation of the OpenAPI file.
type described struct {
	*openapi3.Operation
	method, path string
}

// readOpenAPI returns the operations by id, with schemas that refuse a field which they do not name.
func readOpenAPI(t *testing.T, text string) map[string]described {
	doc, err := openapi3.NewLoader().LoadFromData([]byte(text))
	check.OK(t, err)
	for _, schema := range doc.Components.Schemas {
		schema.Value.WithoutAdditionalProperties()
	}
	operations := make(map[string]described)
	for path, item := range doc.Paths.Map() {
		for method, op := range item.Operations() {
			operations[op.OperationID] = described{op, method, path}
		}
	}
	return operations
}

func (d described) target(t *testing.T, s step) string {
	names, query, _ := strings.Cut(s.names, "?")
	given, err := url.ParseQuery(names + "&app=blog&instance=-")
	check.OK(t, err)
	path := regexp.MustCompile(`{\w+}`).ReplaceAllStringFunc(d.path, func(key string) string { return given.Get(strings.Trim(key, "{}")) })
	asked, err := url.ParseQuery(query)
	check.OK(t, err)
	for key := range asked {
		check.Equal(t, s.id+" describes "+key, d.Parameters.GetByInAndName("query", key) != nil, true)
	}
	return path + "?" + query
}

// assertFits checks a body against what the file says of it.
func assertFits(t *testing.T, what string, content openapi3.Content, media, body string) {
	t.Helper()
	if content[media] == nil {
		t.Errorf("%s is of the type %q, which is not described", what, media)
		return
	}
	for dec := json.NewDecoder(strings.NewReader(body)); strings.HasSuffix(media, "json") && dec.More(); {
		var value any // The schema decides the value's shape.
		check.OK(t, dec.Decode(&value))
		if err := content[media].Schema.Value.VisitJSON(value); err != nil {
			t.Errorf("%s: %v", what, err)
		}
	}
}

func TestEveryCallIsAsTheOpenAPIFileSaysNeedsItsRoleAndNamesItsCaller(t *testing.T) {
	t.Parallel()
	n := startAPINode(t)
	a := n.deploy("blog", sweep(rarely, `path = "/tick"`))
	a.visit("/say?text=hello")
	n.downed("broken")
	bearers := map[token.Role]bearer{}
	for _, role := range []token.Role{token.Viewer, token.Deployer, token.Admin} {
		bearers[role] = n.bearer(string(role), "--role", string(role))
	}
	anonymous := bearers[token.Admin]
	forger := bearers[token.Admin]
	outsider := n.bearer("outsider", "--role", "admin", "--app", "shop")
	anonymous.secret, forger.secret = "", forger.secret+"A"
	operations := readOpenAPI(t, bearers[token.Viewer].expect(http.StatusOK, http.MethodGet, "/v1/openapi.yaml", ""))
	anonymous.expect(http.StatusUnauthorized, http.MethodGet, "/nothing/../else", "")

	for _, s := range everyCall(packed(t, a.dir), packed(t, a.switches), a.snapshot()) {
		op := operations[s.id]
		delete(operations, s.id)
		target, caller := op.target(t, s), anonymous
		if needed, guarded := op.Extensions["x-role"].(string); guarded {
			caller = bearers[token.Role(needed)]
			refusal := "application/problem+json"
			if s.byGit {
				refusal = "text/plain"
			}
			assertFits(t, "a refusal", op.Responses.Default().Value.Content, refusal, anonymous.expect(http.StatusUnauthorized, op.method, target, s.body))
			forger.expect(http.StatusUnauthorized, op.method, target, s.body)
			for role, lesser := range bearers {
				if !role.Includes(token.Role(needed)) {
					lesser.expect(http.StatusForbidden, op.method, target, s.body)
				}
			}
			if strings.Contains(op.path, "{app}") || needed == string(token.Admin) {
				outsider.expect(http.StatusForbidden, op.method, target, s.body)
			}
		}
		if strings.HasPrefix(s.body, "{") {
			assertFits(t, "the request to "+s.id, op.RequestBody.Value.Content, "application/json", s.body)
		}
		if s.byGit {
			continue
		}
		if s.refused {
			caller.expect(http.StatusConflict, op.method, target, s.body)
			continue
		}
		before, r := len(n.changes()), caller.call(op.method, target, s.body)
		if r.err != nil || op.Responses.Status(r.status) == nil {
			t.Fatalf("%s: %v", s.id, r)
		}
		assertFits(t, "the answer to "+s.id, op.Responses.Status(r.status).Value.Content, strings.Split(r.header.Get("Content-Type"), ";")[0], r.body)
		if made := n.changes()[before:]; op.method != http.MethodGet && !s.isQuestion && (len(made) != 1 || !strings.HasPrefix(made[0], "token "+string(token.Claimed(caller.secret))+":")) {
			t.Errorf("%s made the events %q", s.id, made)
		}
	}
	check.Equal(t, "operations that were not called", operations, map[string]described{})
	check.OK(t, n.AwaitSuccessorOf(n.PIDs()[0]))
}
