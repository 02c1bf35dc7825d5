package compose

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

const shop = `
services:
  web:
    build: .
    command: serve --title "My shop"
    user: "1000"
    ports: ["8000:3000", "2222:22"]
    env_file: web.env
    environment: {DATABASE_URL: "postgres://shop:${PASSWORD}@db/shop", PORT: 3000}
    depends_on: {db: {condition: service_healthy}}
    deploy: {resources: {limits: {memory: 256m, cpus: "0.1"}}}
    stop_signal: SIGINT
    stop_grace_period: 1m30s
  db:
    image: postgres:17
    restart: unless-stopped
    volumes: ["data:/var/lib/postgresql/data", "./init.sql:/init.sql:ro"]
    healthcheck: {test: pg_isready -U shop}
  worker:
    image: worker
    depends_on: [db]
volumes:
  data:
`

// convert loads the project shop, whose other files come in pairs of name and content.
func convert(t *testing.T, opts Options, yaml string, others ...string) (Plan, error) {
	t.Helper()
	dir := t.TempDir()
	files := append([]string{"compose.yaml", yaml, ".env", "PASSWORD=hunter2\n", "web.env", "MODE=live\n"}, others...)
	for i := 0; i < len(files); i += 2 {
		if err := os.WriteFile(filepath.Join(dir, files[i]), []byte(files[i+1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	project, err := Load(t.Context(), []string{dir}, "shop")
	if err != nil {
		return Plan{}, err
	}
	return project.Convert(opts)
}

func mustConvert(t *testing.T, opts Options, yaml string, others ...string) Plan {
	t.Helper()
	plan, err := convert(t, opts, yaml, others...)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func contains(t *testing.T, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Errorf("got %q, want %q in it", text, part)
	}
}

func TestServicesBecomeAppsInTheOrderOfTheirNeeds(t *testing.T) {
	plan := mustConvert(t, Options{Idle: time.Minute}, shop)
	db := plan.Apps[0].Manifest
	web := plan.Apps[1].Manifest
	worker := plan.Apps[2].Manifest
	check.Equal(t, "names", []name.App{db.Name, web.Name, worker.Name}, []name.App{"shop-db", "shop-web", "shop-worker"})
	check.Equal(t, "warnings", len(plan.Warnings), 1)

	check.Equal(t, "dockerfile", web.Dockerfile, "Dockerfile")
	check.Equal(t, "command", web.Command.Args, []string{"serve", "--title", "My shop"})
	check.Equal(t, "port", web.Port, 3000)
	check.Equal(t, "tcp", web.TCP, []manifest.TCP{{Port: 22, Publish: "127.0.0.1:2222"}})
	check.Equal(t, "needs", web.Needs, []manifest.Need{{App: "shop-db", As: "db"}})
	check.Equal(t, "limits", web.Limits, manifest.Limits{Memory: "256MiB", CPU: 0.1})
	check.Equal(t, "stop", web.Stop, manifest.Stop{Signal: "INT", Grace: manifest.Duration(90 * time.Second)})
	check.Equal(t, "variables", plan.Apps[1].Variables, []string{"DATABASE_URL", "MODE", "PORT"})
	check.Equal(t, "only TORPOR_ names are added", web.GetsOnlyPrefixedEnv(), true)
	check.Equal(t, "secret", plan.Apps[1].Set["DATABASE_URL"], "postgres://shop:hunter2@db/shop")

	check.Equal(t, "db is public", db.Public, false)
	check.Equal(t, "ready", db.Ready.Command.Shell, "pg_isready -U shop")
	check.Equal(t, "volume", db.Mounts[0], manifest.Mount{Source: "volumes/data", Target: "/var/lib/postgresql/data"})
	check.Equal(t, "bind", db.Mounts[1], manifest.Mount{Source: plan.Apps[1].Context + "/init.sql", Target: "/init.sql", ReadOnly: true})
	check.Equal(t, "db's idle", db.Sleep.Idle.Std(), time.Minute)
	check.Equal(t, "worker's idle", worker.Sleep.Idle, manifest.Never)
}

func TestFilesAreReadAsWindowsSavesThem(t *testing.T) {
	saved := func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }
	web := mustConvert(t, Options{}, saved(shop), ".env", saved("PASSWORD=other\n"), "web.env", saved("MODE=test\n"),
		"compose.override.yaml", saved("services:\n  web:\n    user: root\n")).Apps[1]
	check.Equal(t, "user", web.Manifest.User, "root")
	check.Equal(t, "from .env", web.Set["DATABASE_URL"], "postgres://shop:other@db/shop")
	check.Equal(t, "from env_file", web.Set["MODE"], "test")
}

func TestWhatCannotBeHonouredIsNamed(t *testing.T) {
	for keys, want := range map[string]string{
		`privileged: true, cap_add: [NET_ADMIN]`:                        "cannot honour cap_add, privileged",
		`build: {context: ., labels: {a: b}}`:                           "cannot honour build.labels",
		`deploy: {replicas: 2, resources: {reservations: {cpus: "1"}}}`: "deploy.replicas, deploy.resources.reservations",
		`healthcheck: {test: [CMD, "true"], interval: 5s}`:              "healthcheck.interval",
		`network_mode: host`:                                            "network_mode",
		`ports: ["53:53/udp"]`:                                          "53/udp",
		`ports: ["127.0.0.1:80:80"]`:                                    "not kept to 127.0.0.1",
		`ports: ["5432"]`:                                               "5432 is not published",
		`environment: {TORPOR_A: b}`:                                    "TORPOR_A is not passed on",
		`environment: {A: $NO_SUCH_VARIABLE}`:                           "NO_SUCH_VARIABLE",
		`environment: {URL: "redis://my_db:6379"}`:                      "mentions my_db",
		`depends_on: [my_db]`:                                           "reach it as my-db",
		`volumes: ["data:/data"]`:                                       "cannot be shared with my_db",
		`volumes: [{type: tmpfs, target: /t}]`:                          "tmpfs mount at /t",
		`devices: ["/dev/a:/dev/b"]`:                                    "/dev/a is left out",
		`profiles: [debug]`:                                             "a: left out",

		`depends_on: {my_db: {condition: service_completed_successfully}}`: "my_db: left out",
	} {
		plan := mustConvert(t, Options{}, `{volumes: {data: {}}, services: {my_db: {image: db, volumes: ["data:/d"]}, a: {image: i, `+keys+`}}}`)
		contains(t, strings.Join(plan.Warnings, "\n"), want)
	}
}

func TestADependencyIsKnownByTheNameThatIsUsed(t *testing.T) {
	plan := mustConvert(t, Options{}, `services: {
  db: {image: i, container_name: store}, cache: {image: i},
  web: {image: i, depends_on: [db], links: ["cache:redis"], environment: {URL: "postgres://store/x"}}}`)
	check.Equal(t, "needs", plan.Apps[2].Manifest.Needs, []manifest.Need{{App: "shop-cache", As: "redis"}, {App: "shop-db", As: "store"}})
}

func TestStageArgumentsDirectoryAndOwnVariablesAreHonoured(t *testing.T) {
	app := mustConvert(t, Options{}, `services: {web: {build: {context: ., target: live, args: [API=a=b, KEY=$PASSWORD, UNSET]},
  working_dir: /srv, environment: {HOST: db, HOME: /h, DATA_DIR: /var/data}}}`).Apps[0]
	check.Equal(t, "target", app.Manifest.BuildTarget, "live")
	check.Equal(t, "args", app.Manifest.BuildArgs, []string{"API=a=b", "KEY=hunter2"})
	check.Equal(t, "directory", app.Manifest.WorkingDir, "/srv")
	check.Equal(t, "secrets", app.Variables, []string{"HOME", "HOST"})
	check.Equal(t, "plain", app.Manifest.Env, manifest.Env{"DATA_DIR": "/var/data"})
}

func TestBadProjectsAreRefused(t *testing.T) {
	for services, want := range map[string]string{
		`a: {image: i, depends_on: [b]}, b: {image: i, depends_on: [a]}`: "cycle",
		`a_b: {image: i}, a-b: {image: i}`:                               "both be the app shop-a-b",
		`a: {build: "https://example.com/a.git"}`:                        "clone it",
		`a: {build: {context: ., dockerfile: ../Dockerfile}}`:            "outside the context",
		`a: {build: {context: ., additional_contexts: {b: .}}}`:          "build.additional_contexts cannot be honoured",
		`a: {build: {context: ., ssh: [default]}}`:                       "build.ssh cannot be honoured",
		`a: {image: i, post_start: [{command: x}]}`:                      "post_start cannot be honoured",
		`a: {image: "app:latest"}, b: {build: ., image: app}`:            "what the service b builds",
		`a: {image: i, platform: linux/s390x}`:                           "platform: linux/s390x",
		`a: {image: i, pull_policy: never}`:                              "pull_policy",
		`a: {image: i, command: []}`:                                     "empty entrypoint or command",
		`a: {image: i, mem_limit: 1k}`:                                   "limits.memory",
		`a: {image: i, imgae: i}`:                                        "imgae",
	} {
		if _, err := convert(t, Options{}, "services: {"+services+"}"); err == nil {
			t.Errorf("%s was accepted", services)
		} else {
			contains(t, err.Error(), want)
		}
	}
}

func TestDataNeverChangesUnasked(t *testing.T) {
	const own, theirs = "volumes/data", "/docker/shop_data"
	idle, busy := []Volume{{Name: "shop_data", Dir: theirs}}, []Volume{{Name: "shop_data", Dir: theirs, UsedBy: "shop-db-1"}}
	earlier := func(dir string) map[name.App]Record {
		return map[name.App]Record{"shop-db": {Volumes: map[string]string{"shop_data": dir}}}
	}
	for what, c := range map[string]struct {
		Options
		want string // the source, or part of the error
	}{
		"no volume":          {Options{Data: Adopt}, own},
		"no choice":          {Options{Volumes: idle}, "--adopt-volumes"},
		"adopted":            {Options{Volumes: idle, Data: Adopt}, theirs},
		"fresh":              {Options{Volumes: busy, Data: Fresh}, own},
		"in use":             {Options{Volumes: busy, Data: Adopt}, "in use by the container shop-db-1"},
		"not a directory":    {Options{Volumes: []Volume{{Name: "shop_data"}}, Data: Adopt}, "cannot be adopted"},
		"still adopted":      {Options{Volumes: idle, Records: earlier(theirs)}, theirs},
		"still fresh":        {Options{Volumes: idle, Records: earlier("")}, own},
		"adopted, now busy":  {Options{Volumes: busy, Records: earlier(theirs)}, "in use"},
		"adopted, now fresh": {Options{Data: Fresh, Records: earlier(theirs)}, "app rm shop-db"},
		"fresh, now adopted": {Options{Volumes: idle, Data: Adopt, Records: earlier("")}, "app rm shop-db"},
	} {
		t.Run(what, func(t *testing.T) {
			if plan, err := convert(t, c.Options, shop); err != nil {
				contains(t, err.Error(), c.want)
			} else {
				check.Equal(t, "source", plan.Apps[0].Manifest.Mounts[0].Source, c.want)
			}
		})
	}
}

func TestAnImagesOwnVolumeStaysAdoptedOnceItsContainerIsGone(t *testing.T) {
	const yaml = `services: {db: {image: i}}`
	first := mustConvert(t, Options{Data: Adopt, Volumes: []Volume{{Name: "f00", Dir: "/docker/f00", Service: "db", Target: "/db"}}}, yaml).Apps[0]
	record, err := ParseRecord(first.Set[RecordVariable])
	check.Equal(t, "error", err, nil)
	second := mustConvert(t, Options{Records: map[name.App]Record{"shop-db": record}}, yaml).Apps[0]
	check.Equal(t, "mounts", second.Manifest.Mounts, []manifest.Mount{{Source: "/docker/f00", Target: "/db"}})
}

func TestVariablesThatLeaveTheProjectAreUnset(t *testing.T) {
	plan := mustConvert(t, Options{Records: map[name.App]Record{"shop-web": {Variables: []string{"MODE", "OLD"}}}}, shop)
	check.Equal(t, "unset", plan.Apps[1].Unset, []string{"OLD"})
}
