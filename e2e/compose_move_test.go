package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/runtime/runner/docker/dockertest"
	"github.com/torpor-host/torpor/internal/store/bucket/s3/s3test"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// startDockerPair starts a cluster of two nodes, n1 and n2, that share one engine.
func startDockerPair(t *testing.T, server *s3test.Server) (first, second dockerNode) {
	t.Helper()
	engine := dockertest.Need(t)
	var ids []string
	t.Cleanup(func() { // This runs after the nodes have stopped.
		for _, id := range ids {
			engine.Clear(id)
		}
	})
	c := startPairOnS3(t, server)
	first, second = dockerNode{node: c.nodes[0].node, engine: engine}, dockerNode{node: c.nodes[1].node, engine: engine}
	ids = []string{first.id(), second.id()}
	return first, second
}

func TestProjectMovesToAnotherNodeAsOne(t *testing.T) {
	t.Parallel()
	first, second := startDockerPair(t, s3test.New(t))
	web := first.stack("shop", tree{"conf": "shipped", "compose.yaml": `
services:
  web: {WEB, volumes: ["./conf:/conf:ro", "log:/log"], depends_on: {seed: {condition: service_completed_successfully}}, ` + quickly + `}
  seed: {image: IMAGE, command: [append, /log/runs, ran], volumes: ["log:/log"], ` + quickly + `}
  db: {image: IMAGE, volumes: ["data:/db"], ` + quickly + `}
volumes: {log: {}, data: {}}
`})
	first.run("compose", web.dir)
	web.answer("/ask?db:8080/write?/db/rows")
	first.run("move", "shop", "n2")
	check.Equal(t, "the data", web.answer("/ask?db:8080/read?/db/rows")+" "+web.answer("/read?/conf")+" "+web.answer("/read?/log/runs"), "written shipped ran")
	check.Equal(t, "containers on each node", []int{len(first.running()), len(second.running())}, []int{0, 2})
	check.Contains(t, first.run("compose", web.dir), "unchanged: shop-db, shop-seed, shop-web")

	web.writeAll(tree{"more.yaml": fmt.Sprintf(`services: {cache: {image: %q, `+quickly+`}}`, first.witnessImage())})
	first.run("compose", filepath.Join(web.dir, "compose.yaml"), filepath.Join(web.dir, "more.yaml"))
	check.Equal(t, "a service that is added later", web.answer("/ask?cache:8080/up"), "/up")
}

func TestProjectThatArrivesBeforeItsServiceWaitsForIt(t *testing.T) {
	t.Parallel()
	server := s3test.New(t)
	first, second := startDockerPair(t, server)
	web := first.stack("shop", tree{"compose.yaml": `
services:
  web: {WEB, volumes: ["data:/db"], ` + quickly + `}
  db: {image: IMAGE, volumes: ["own:/db"], ` + quickly + `}
volumes: {data: {}, own: {}}
`})
	first.run("compose", web.dir)
	web.answer("/ask?db:8080/write?/db/rows")

	// The directory's name ends with the instance's ID, which its keys in the bucket have too.
	id := filepath.Ext(first.app("shop-db").dataDir())[1:]
	var mayArrive atomic.Bool
	server.Trickle(func(r *http.Request) bool {
		if mayArrive.Load() || !strings.Contains(r.URL.Path, id) {
			return false
		}
		web, err := second.api().Status(r.Context(), "shop-web")
		return err == nil && web.Node == "n2"
	})
	moved := first.begin("move", "shop", "n2")
	second.app("shop-web").awaitEvent(lifecycle.Moved, 1)
	second.app("shop").awaitEvent(lifecycle.Moved, 1)
	visited := background(func() reply { return web.get("/ask?db:8080/read?/db/rows") })
	eventually(t, "the project wakes", func() bool { return second.app("shop").status().Phase != lifecycle.PhaseAsleep })
	mayArrive.Store(true)
	check.Equal(t, "the visitor's answer", visited().body, "written")
	check.Equal(t, "the move's status", moved().Status, 0)
}
