package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/runner/docker/dockertest"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/rig"
)

var buildWitness = sync.OnceValues(func() (string, error) {
	path := filepath.Join(programsDir, "witness")
	return path, rig.Build(context.Background(), "e2e/testdata/witness", path, "-race=false")
})

// witnessImage returns an image that runs testdata/witness, as a web server unless it is given other steps.
func (n dockerNode) witnessImage() string {
	witness, err := buildWitness()
	check.OK(n.t, err)
	return n.engine.Make(dockertest.Image{
		Programs: []string{witness, "/bin/sh", "/bin/cat"},
		Changes:  []string{fmt.Sprintf("ENTRYPOINT [%q]", witness), `CMD ["serve"]`, "EXPOSE 8080"},
	})
}

// stack writes a Compose project. In its files, IMAGE stands for an image of the witness and WITNESS for
// its program. WEB stands for the keys of a service that runs it, and that has a port for the test's questions.
func (n dockerNode) stack(project string, files tree) *app {
	image := n.witnessImage()
	witness, _ := buildWitness()
	fill := strings.NewReplacer("IMAGE", image, "WITNESS", witness, "WEB", "image: "+image+`, ports: ["127.0.0.1::8080"]`)
	filled := make(tree)
	for file, text := range files {
		filled[file] = fill.Replace(text)
	}
	a := n.project(project, filled)
	a.host = project + "-web.localhost"
	return a
}

// question is a request to the witness in the service web, with the answer that Docker gives.
type question struct{ target, want string }

// patterns has a small project for each thing that Compose files commonly rely on.
var patterns = map[string]struct {
	files     tree
	flags     []string // for the node
	questions []question
}{
	"names without depends_on": {
		files: tree{"compose.yaml": `
services:
  web: {WEB, links: ["cache:redis"]}
  my_db: {image: IMAGE, environment: {WHO: db}, container_name: "${STORE}", networks: {default: {aliases: [db.internal]}}}
  cache: {image: IMAGE, environment: {WHO: cache}}
`},
		questions: []question{
			{"/ask?my_db:8080/env?WHO", "db"}, {"/ask?db.internal:8080/env?WHO", "db"}, {"/ask?STORE:8080/env?WHO", "db"},
			{"/ask?redis:8080/env?WHO", "cache"}, {"/ask?my_db:8080/ask?web:8080/back", "/back"},
		},
	},
	"separate networks": {
		flags: []string{"--allow-power", "subnet"},
		files: tree{"compose.yaml": `
services:
  web: {WEB, networks: [front]}
  api: {image: IMAGE, networks: [front, back]}
  db: {image: IMAGE, networks: {back: {ipv4_address: 10.231.77.9}}}
networks:
  front:
  back: {internal: true, ipam: {config: [{subnet: 10.231.77.0/24}]}}
`},
		questions: []question{
			{"/ask?api:8080/ask?db:8080/deep", "/deep"}, {"/ask?api:8080/address?db", "10.231.77.9"},
			{"/ask?db:8080/", "no"}, {"/ask?10.231.77.9:8080/", "no"},
		},
	},
	"a shared volume": {
		files: tree{"compose.yaml": `
services:
  web: {WEB, volumes: ["shared:/in:ro"]}
  writer: {image: IMAGE, volumes: ["shared:/out"]}
volumes: {shared: {}}
`},
		questions: []question{
			{"/ask?writer:8080/write?/out/a", "yes"}, {"/read?/in/a", "written"}, {"/write?/in/b", "no"}, {"/ask?writer:8080/remove?/out/a", "yes"},
		},
	},
	"one-shot services": {
		files: tree{"compose.yaml": `
services:
  web: {WEB, command: [need, /v/log, serve], volumes: ["vol:/v"], depends_on: {migrate: {condition: service_completed_successfully}}}
  migrate: {image: IMAGE, command: [sleep, 1s, append, /v/log, migrated], volumes: ["vol:/v"]}
  seed: {image: IMAGE, command: [append, /v/seeds, seeded], volumes: ["vol:/v"]}
volumes: {vol: {}}
`},
		questions: []question{{"/read?/v/log", "migrated"}, {"/read?/v/seeds", "seeded"}},
	},
	"restart until a database is up": {
		files: tree{"compose.yaml": `
services:
  web: {WEB, command: [fetch, "http://db:8080", serve], restart: always}
  db: {image: IMAGE, command: [sleep, 1500ms, serve], expose: [8080]}
`},
		questions: []question{{"/ask?db:8080/up", "/up"}},
	},
	"service_healthy": {
		files: tree{"compose.yaml": `
services:
  web: {WEB, command: [need, /v/ready, serve], volumes: ["vol:/v"], depends_on: {db: {condition: service_healthy}}}
  db:
    image: IMAGE
    command: [sleep, 1s, append, /v/ready, ready, append, /tmp/ready, ready, sleep, 1h]
    tmpfs: /tmp
    volumes: ["vol:/v"]
    healthcheck: {test: [CMD, WITNESS, need, /tmp/ready], interval: 500ms, retries: 100}
volumes: {vol: {}}
`},
		questions: []question{{"/mode?/v/ready", "644 0"}},
	},
	"the image's health check": {
		files: tree{
			"db/Dockerfile": "FROM IMAGE\nHEALTHCHECK --interval=500ms --retries=100 CMD [\"WITNESS\", \"need\", \"/v/ready\"]\n",
			"compose.yaml": `
services:
  web: {WEB, command: [need, /v/ready, serve], volumes: ["vol:/v"], depends_on: {db: {condition: service_healthy}}}
  db: {build: db, command: [sleep, 5s, append, /v/ready, ready, sleep, 1h], volumes: ["vol:/v"]}
volumes: {vol: {}}
`,
		},
		questions: []question{{"/mode?/v/ready", "644 0"}},
	},
	"a worker in the web image": {
		files: tree{
			"Dockerfile": "FROM IMAGE AS base\nARG WHO\nENV WHO=$WHO\nFROM base AS other\nENV WHO=other\n",
			"compose.yaml": `
services:
  web:
    build: {context: ., target: base, args: {WHO: built}}
    image: "${STORE}"
    ports: ["127.0.0.1::8080"]
    volumes: ["vol:/v"]
  worker: {image: "${STORE}", command: [append, /v/up, up, sleep, 1h], volumes: ["vol:/v"], depends_on: [web]}
volumes: {vol: {}}
`,
		},
		questions: []question{{"/env?WHO", "built"}, {"/mode?/v/up", "644 0"}},
	},
	"the engine's options": {
		files: tree{"compose.yaml": `
services:
  web: {
    WEB, working_dir: /tmp, hostname: box, user: "1234", init: true, read_only: true, tmpfs: ["/scratch:mode=1777"], tty: true, stdin_open: true,
    extra_hosts: ["files.internal:192.0.2.7"], ulimits: {nofile: {soft: 500, hard: 600}}, stop_signal: SIGALRM, stop_grace_period: 1s,
    cap_drop: [ALL], security_opt: ["no-new-privileges:true"], environment: {discovery.type: single, my-name: b, 1st: c}
  }
`},
		questions: []question{
			{"/process", "host=box dir=/tmp uid=1234 first=false files=600"}, {"/write?/tmp/a", "no"}, {"/write?/scratch/a", "yes"},
			{"/address?files.internal", "192.0.2.7"}, {"/status?CapBnd", "0000000000000000"}, {"/status?NoNewPrivs", "1"},
			{"/env?discovery.type", "single"}, {"/env?my-name", "b"}, {"/env?1st", "c"},
		},
	},
	"powers": {
		flags:     []string{"--allow-power", "cap_add", "--allow-power", "sysctls"},
		files:     tree{"compose.yaml": `services: {web: {WEB, cap_drop: [ALL], cap_add: [NET_ADMIN], sysctls: {net.core.somaxconn: 777}}}`},
		questions: []question{{"/status?CapBnd", "0000000000001000"}, {"/read?/proc/sys/net/core/somaxconn", "777"}},
	},
	"relative binds": {
		files: tree{"conf/site.conf": "listen 80", "one.txt": "single", "compose.yaml": `
services:
  web: {WEB, volumes: ["./conf:/etc/site:ro", "./one.txt:/one.txt", "./not/there:/uploads", "./empty:/bin"]}
  other: {image: IMAGE, volumes: ["./not:/above"]}
`},
		questions: []question{
			{"/read?/etc/site/site.conf", "listen 80"}, {"/write?/etc/site/new", "no"}, {"/read?/one.txt", "single"}, {"/mode?/bin/cat", "no"},
			{"/write?/uploads/a", "yes"}, {"/ask?other:8080/read?/above/there/a", "written"}, {"/remove?/uploads/a", "yes"},
		},
	},
	"secrets, env files and overrides": {
		files: tree{
			"password.txt": "hunter2\n", "web.env": "A=from-file\nB=from-file\n",
			"compose.override.yaml": "services: {web: {environment: {B: overridden}}}",
			"compose.yaml": `
services:
  web: {WEB, env_file: web.env, environment: {C: "${UNSET_HERE:-default}"}, secrets: [password]}
secrets: {password: {file: ./password.txt}}
`,
		},
		questions: []question{{"/read?/run/secrets/password", "hunter2"}, {"/env?A", "from-file"}, {"/env?B", "overridden"}, {"/env?C", "default"}},
	},
}

func TestComposeProjectsAnswerAsUnderDockerCompose(t *testing.T) {
	t.Parallel()
	for pattern, p := range patterns {
		t.Run(pattern, func(t *testing.T) {
			t.Parallel()
			n := startDockerNode(t, p.flags...)
			project := "p" + name.NewID().String()
			store := project + "store" // The engine has one set of names for all projects.
			a := n.stack(project, p.files)
			a.writeAll(tree{".env": "STORE=" + store + "\n"})
			target := func(q question) string { return strings.ReplaceAll(q.target, "STORE", store) }

			reference := dockertest.Compose(t, a.dir, project)
			reference.Run("up", "--detach")
			for _, q := range p.questions {
				eventually(t, "Docker answers "+q.target+" with "+q.want, func() bool { return askDocker(reference, target(q)) == q.want })
			}
			reference.Down()
			check.OK(t, os.RemoveAll(filepath.Join(a.dir, "not"))) // Docker has made this.

			n.run("compose", a.dir)
			for _, when := range []string{"after the deploy", "on waking"} {
				for _, q := range p.questions {
					check.Equal(t, q.target+" "+when, served(t, a.get(target(q))).body, q.want)
				}
				n.run("sleep", project+"-web")
				for _, instance := range n.instances() {
					check.Equal(t, string(instance), n.app(string(instance)).status().Phase, lifecycle.PhaseAsleep)
				}
			}
		})
	}
}

// askDocker returns the answer of the service web under Docker Compose, or "" if it gives none.
func askDocker(reference dockertest.Project, target string) string {
	address, isUp := reference.Address("web", 8080)
	if !isUp {
		return ""
	}
	ctx, cancel := context.WithTimeout(context.Background(), waitTimeout)
	defer cancel()
	req, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+target, nil) // The address is valid.
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return ""
	}
	defer func() { _ = resp.Body.Close() }()
	text, _ := io.ReadAll(resp.Body) // A part of the answer is no match either.
	return string(text)
}
