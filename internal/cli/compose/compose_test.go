package compose

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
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

// convert loads the project shop, whose other files come in pairs of name and content. Its error is the loader's, or lists the obstacles.
func convert(t *testing.T, opts Options, yaml string, others ...string) (*Plan, error) {
	t.Helper()
	dir := t.TempDir()
	files := append([]string{"compose.yaml", yaml, ".env", "PASSWORD=hunter2\n", "web.env", "MODE=live\n"}, others...)
	for i := 0; i < len(files); i += 2 {
		check.Write(t, dir, files[i], files[i+1])
	}
	project, err := Load(t.Context(), []string{dir}, "shop")
	if err != nil {
		return nil, err
	}
	plan := project.Convert(opts)
	return plan, plan.Err()
}

// service returns the app of a service.
func (p *Plan) service(name string) App {
	return p.Apps[slices.IndexFunc(p.Apps, func(app App) bool { return app.Service == name })]
}

// records returns what a deploy of the plan would store.
func (p *Plan) records(t *testing.T) map[name.App]Record {
	t.Helper()
	records := make(map[name.App]Record)
	for _, app := range append([]App{p.Own}, p.Apps...) {
		record, err := ParseRecord(app.Set[RecordVariable])
		check.OK(t, err)
		records[app.Name] = record
	}
	return records
}

func mustConvert(t *testing.T, opts Options, yaml string, others ...string) *Plan {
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
	db, worker, web := plan.Apps[0].Manifest, plan.Apps[1].Manifest, plan.Apps[2].Manifest
	check.Equal(t, "services", plan.Own.Manifest.Needs, []manifest.Need{{App: db.Name}, {App: "shop-worker"}, {App: "shop-web"}})

	check.Equal(t, "dockerfile", web.Dockerfile, "Dockerfile")
	check.Equal(t, "command", web.Command.Args, []string{"serve", "--title", "My shop"})
	check.Equal(t, "port", web.Port, 3000)
	check.Equal(t, "tcp", web.TCP, []manifest.TCP{{Port: 22, Publish: "127.0.0.1:2222"}})
	check.Equal(t, "needs", web.Needs, []manifest.Need{{App: "shop-db", As: "db"}})
	check.Equal(t, "limits", web.Limits, manifest.Limits{Memory: "256MiB", CPU: 0.1})
	check.Equal(t, "stop", web.Stop, manifest.Stop{Signal: "INT", Grace: manifest.Duration(90 * time.Second)})
	check.Equal(t, "variables", plan.Apps[2].Variables, []string{"DATABASE_URL", "MODE", "PORT"})
	check.Equal(t, "only TORPOR_ names are added", web.GetsOnlyPrefixedEnv(), true)
	check.Equal(t, "secret", plan.Apps[2].Set["DATABASE_URL"], "postgres://shop:hunter2@db/shop")

	check.Equal(t, "db is public", db.Public, false)
	check.Equal(t, "ready", db.Ready.Command.Args, []string{"/bin/sh", "-c", "exec pg_isready -U shop"})
	check.Equal(t, "volume", db.Mounts[0], manifest.Mount{Source: "volumes/data", Target: "/var/lib/postgresql/data"})
	check.Equal(t, "bind", db.Mounts[1], manifest.Mount{App: "shop", Source: "files/project/init.sql", Target: "/init.sql", ReadOnly: true, NoCopy: true})
	check.Equal(t, "db's idle", db.Sleep.Idle.Std(), time.Minute)
	check.Equal(t, "worker's idle", worker.Sleep.Idle.Std(), time.Minute)
	later := mustConvert(t, Options{Records: plan.records(t)}, shop)
	check.Equal(t, "the idle window in a later run", later.service("db").Manifest.Sleep.Idle.Std(), time.Minute)
}

func TestFilesAreReadAsWindowsSavesThem(t *testing.T) {
	saved := func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }
	web := mustConvert(t, Options{}, saved(shop), ".env", saved("PASSWORD=other\n"), "web.env", saved("MODE=test\n"),
		"compose.override.yaml", saved("services:\n  web:\n    user: root\n")).service("web")
	check.Equal(t, "user", web.Manifest.User, "root")
	check.Equal(t, "from .env", web.Set["DATABASE_URL"], "postgres://shop:other@db/shop")
	check.Equal(t, "from env_file", web.Set["MODE"], "test")
}

func TestKeyThatCannotBeHonouredRefusesUnlessItIsNamed(t *testing.T) {
	for keys, key := range map[string]string{
		`pid: host`:                                        "pid",
		`build: {context: ., ssh: [default]}`:              "build.ssh",
		`build: {context: ., additional_contexts: {b: .}}`: "build.additional_contexts",
		`post_start: [{command: x}]`:                       "post_start",
		`deploy: {replicas: 2}`:                            "deploy.replicas",
		`deploy: {resources: {reservations: {devices: [{capabilities: [gpu]}]}}}`: "deploy.resources.reservations.devices",
		`network_mode: "container:vpn"`:                                           "network_mode",
		`ports: ["192.0.2.1:80:80"]`:                                              "ports",
		`environment: {TORPOR_A: b}`:                                              "environment.TORPOR_A",
		`devices: ["/dev/a:/dev/b"]`:                                              "devices",
		`logging: {driver: syslog}`:                                               "logging",
		`security_opt: ["seccomp=./strict.json"]`:                                 "security_opt",
		`platform: linux/s390x`:                                                   "platform",
		`pull_policy: never`:                                                      "pull_policy",
		`command: []`:                                                             "command",
		`depends_on: [nobody]`:                                                    "depends_on.nobody",
		`secrets: [undeclared]`:                                                   "secrets.undeclared",
	} {
		yaml := `services: {a: {image: i, ` + keys + `}}`
		plan, _ := convert(t, Options{Ignore: []string{"a", "b." + key}}, yaml)
		if len(plan.Obstacles) != 1 || plan.Obstacles[0].Key != key {
			t.Errorf("%s: got the obstacles %v, want %s", keys, plan.Obstacles, key)
		}
		mustConvert(t, Options{Ignore: []string{key}}, yaml)
		mustConvert(t, Options{Ignore: []string{"a." + key}}, yaml)
	}
}

func TestHarmlessKeysSayNothing(t *testing.T) {
	plan := mustConvert(t, Options{}, `{version: "3.8", volumes: {data: {labels: [a=b]}}, networks: {default: {driver: bridge, name: mine}}, services: {a: {
  image: i, container_name: app, restart: "no", labels: [team=web], volumes: ["data:/d:z"], cpu_shares: 2, logging: {options: {max-size: 1m}},
  healthcheck: {test: [CMD, "true"], interval: 5s, retries: 3}, deploy: {update_config: {order: start-first}}}}}`)
	check.Equal(t, "warnings", plan.Warnings, []string{})
}

func TestExternalNetworkIsAnObstacleUnlessItIsForTraefik(t *testing.T) {
	const yaml = `{networks: {proxy: {external: true}}, services: {a: {image: i, networks: [proxy], labels: [%s]}}}`
	_, err := convert(t, Options{}, fmt.Sprintf(yaml, ""))
	contains(t, fmt.Sprint(err), "networks.proxy.external")
	mustConvert(t, Options{}, fmt.Sprintf(yaml, "traefik.enable=true"))
}

func TestPortsAreNoMoreOpenThanTheFileSays(t *testing.T) {
	const yaml = `services: {a: {image: i, ports: ["127.0.0.1:8000:80", "5432:5432", "53:53/udp"]}}`
	m := mustConvert(t, Options{}, yaml).Apps[0].Manifest
	check.Equal(t, "a visitor from elsewhere", m.Access.Admits(netip.MustParseAddr("192.0.2.1")), false)
	check.Equal(t, "a visitor from the machine", m.Access.Admits(netip.MustParseAddr("127.0.0.1")), true)
	check.Equal(t, "addresses", m.TCP[0].Publish+" "+m.UDP[0].Publish, "127.0.0.1:5432 127.0.0.1:53")

	limited := mustConvert(t, Options{}, `services: {a: {image: i, ports: ["127.0.0.1:80:80"], x-torpor: {access.rate.per_second: 5}}}`).Apps[0].Manifest
	check.Equal(t, "a visitor from elsewhere, with a rate", limited.Access.Admits(netip.MustParseAddr("192.0.2.1")), false)
	unrouted := mustConvert(t, Options{}, `services: {a: {image: i, ports: ["127.0.0.1:80:80"], labels: [traefik.enable=true]}}`).Apps[0].Manifest
	check.Equal(t, "a visitor from elsewhere, with no router", unrouted.Access.Admits(netip.MustParseAddr("192.0.2.1")), false)
	hidden := mustConvert(t, Options{}, `{networks: {default: {internal: true}}, services: {a: {image: i, ports: ["80:80"]}}}`).Apps[0].Manifest
	check.Equal(t, "hosts on an internal network", hidden.HasHosts(), false)

	public := mustConvert(t, Options{PublicPorts: new(true)}, yaml)
	m = mustConvert(t, Options{Records: public.records(t)}, yaml).Apps[0].Manifest
	check.Equal(t, "addresses in a later run", m.TCP[0].Publish+" "+m.UDP[0].Publish, "0.0.0.0:5432 0.0.0.0:53")
}

func TestOwnKeysAreMergedIntoTheManifest(t *testing.T) {
	plan := mustConvert(t, Options{}, `{x-torpor: {name: all, data.replicate: true}, services: {db: {image: i}, web: {image: i, depends_on: [db], mem_limit: 64m,
  x-torpor: {name: site, port: 81, sleep.idle: 5m, limits: {cpu: 0.5}, needs: [mail], schedule: [{name: s, every: 1h, path: /s}]}}}}`)
	web := plan.service("web").Manifest
	check.Equal(t, "names", []name.App{web.Name, web.Project}, []name.App{"site", "all"})
	check.Equal(t, "limits", web.Limits, manifest.Limits{Memory: "64MiB", CPU: 0.5})
	check.Equal(t, "needs", web.Needs, []manifest.Need{{App: "shop-db", As: "db"}, {App: "mail"}})
	check.Equal(t, "it has hosts", web.HasHosts(), true)
	check.Equal(t, "the database's idle window", plan.service("db").Manifest.Sleep.Idle.Std(), 5*time.Minute)
	check.Equal(t, "the project's data", plan.Own.Manifest.Data.Replicate, true)
}

func TestProjectThatNothingCanWakeNeverSleeps(t *testing.T) {
	for keys, want := range map[string]bool{
		`user: a`: true, `ports: ["80", "53:53/udp"]`: true, `network_mode: host`: true, `ports: ["80"]`: false, `ports: ["5432:5432"]`: false,
	} {
		plan := mustConvert(t, Options{Idle: time.Minute}, `services: {a: {image: i, `+keys+`}}`)
		check.Equal(t, keys, plan.Own.Manifest.Sleep.Idle == manifest.Never, want)
	}
}

// With a search that takes exponential time, this test would not end.
func TestLayeredDependenciesAreOrdered(t *testing.T) {
	yaml, earlier := "services:\n", []string{}
	for n := range manifest.MaxServices {
		yaml += fmt.Sprintf("  s%02d: {image: i, depends_on: [%s]}\n", manifest.MaxServices-n, strings.Join(earlier, ","))
		earlier = append(earlier, fmt.Sprintf("s%02d", manifest.MaxServices-n))
	}
	var ordered []string
	for _, app := range mustConvert(t, Options{}, yaml).Apps {
		ordered = append(ordered, app.Service)
	}
	check.Equal(t, "order", ordered, earlier)
}

func TestSyntaxErrorNamesItsLineAndCause(t *testing.T) {
	for yaml, want := range map[string]string{
		"services:\n  a:\n\timage: i\n":                     "compose.yaml:3: there is a tab",
		"services:\n  a:\n  \u00a0\u00a0image: i\n":         "compose.yaml:3: there is a no-break space",
		"services:\n  a:\n    user: b\n    image:\u00a0i\n": "compose.yaml:4: there is a no-break space",
		"services:\n  a:\n    image: i\n    imgae: i\n":     "compose.yaml:4: services.a.imgae is not a key that Compose has",
		"services:\n  a:\n    image: i\n\n    ports: 80\n":  "compose.yaml:5: services.a.ports must be",
		"services:\n  a:\n    image: i\n    image: j\n":     "line 4",
	} {
		_, err := convert(t, Options{}, yaml)
		contains(t, fmt.Sprint(err), want)
	}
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
		`a: {image: i, volumes: ["data:/d"]}`:                            "does not declare",
		`a: {image: i, volumes: ["d:/d"]}`:                               "Windows drive",
		`a: {image: i, networks: [back]}`:                                "does not declare",
		`a: {image: i, x-torpor: {sleep: {idel: 1m}}}`:                   `did you mean "idle"`,
		`a: {image: i, x-torpor: {project: other}}`:                      "sets itself",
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
	idle := &Engine{Volumes: []Volume{{Name: "shop_data", Dir: theirs}}}
	busy := &Engine{Volumes: []Volume{{Name: "shop_data", Dir: theirs, UsedBy: "shop-db-1"}}}
	earlier := func(dir string) map[name.App]Record {
		return map[name.App]Record{"shop-db": {Volumes: map[string]string{"shop_data": dir}}}
	}
	for what, c := range map[string]struct {
		Options
		want string // the source, or part of the error
	}{
		"no volume":          {Options{Data: Adopt}, own},
		"no choice":          {Options{Engine: idle}, "--adopt-volumes"},
		"adopted":            {Options{Engine: idle, Data: Adopt}, theirs},
		"fresh":              {Options{Engine: busy, Data: Fresh}, own},
		"in use":             {Options{Engine: busy, Data: Adopt}, "in use by the container shop-db-1"},
		"not a directory":    {Options{Engine: &Engine{Volumes: []Volume{{Name: "shop_data"}}}, Data: Adopt}, "cannot be adopted"},
		"still adopted":      {Options{Engine: idle, Records: earlier(theirs)}, theirs},
		"still fresh":        {Options{Engine: idle, Records: earlier("")}, own},
		"adopted, now busy":  {Options{Engine: busy, Records: earlier(theirs)}, "in use"},
		"adopted, now fresh": {Options{Data: Fresh, Records: earlier(theirs)}, "compose down"},
		"fresh, now adopted": {Options{Engine: idle, Data: Adopt, Records: earlier("")}, "compose down"},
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
	first := mustConvert(t, Options{Data: Adopt, Engine: &Engine{Volumes: []Volume{{Name: "f00", Dir: "/docker/f00", Service: "db", Target: "/db"}}}}, yaml).Apps[0]
	record, err := ParseRecord(first.Set[RecordVariable])
	check.Equal(t, "error", err, nil)
	second := mustConvert(t, Options{Records: map[name.App]Record{"shop-db": record}}, yaml).Apps[0]
	check.Equal(t, "mounts", second.Manifest.Mounts, []manifest.Mount{{Source: "/docker/f00", Target: "/db"}})
}

func TestAdoptedVolumeIsUsedAgainAfterARemoval(t *testing.T) {
	engine := &Engine{Volumes: []Volume{{Name: "shop_data", Dir: "/docker/data"}}}
	removed := map[name.App]Record{"shop": mustConvert(t, Options{Data: Adopt, Engine: engine}, shop).records(t)["shop"].Remains()}
	source := func(opts Options) string { return mustConvert(t, opts, shop).service("db").Manifest.Mounts[0].Source }
	check.Equal(t, "from another machine", source(Options{Records: removed, IsRemote: true}), "/docker/data")
	check.Equal(t, "with --fresh", source(Options{Records: removed, Data: Fresh}), "volumes/data")

	interrupted := map[name.App]Record{"shop": mustConvert(t, Options{Records: removed}, shop).records(t)["shop"]}
	check.Equal(t, "after a deploy that stopped before the service", source(Options{Records: interrupted, IsRemote: true}), "/docker/data")
}

func TestProjectWithVolumesKeepsItsName(t *testing.T) {
	file := check.Write(t, t.TempDir(), "compose.yaml", `{volumes: {data: {}}, services: {db: {image: i, volumes: ["data:/d"]}}}`)
	convertAs := func(projectName string, records map[name.App]Record) *Plan {
		project, err := Load(t.Context(), []string{file}, projectName)
		check.OK(t, err)
		return project.Convert(Options{Records: records})
	}
	records := convertAs("my_shop", nil).records(t)
	check.OK(t, convertAs("my_shop", records).Err())
	contains(t, fmt.Sprint(convertAs("my-shop", records).Err()), "give --name my_shop")
}

func TestVariablesThatLeaveTheProjectAreUnset(t *testing.T) {
	plan := mustConvert(t, Options{Records: map[name.App]Record{"shop-web": {Variables: []string{"MODE", "OLD"}}}}, shop)
	check.Equal(t, "unset", plan.service("web").Unset, []string{"OLD"})
}

func TestVolumeKeepsItsPlaceAsServicesComeAndGo(t *testing.T) {
	project := func(services ...string) string {
		return `{volumes: {data: {}}, services: {` + strings.Join(services, `: {image: i, volumes: ["data:/d"]}, `) + `: {image: i, volumes: ["data:/d"]}}}`
	}
	lender := func(plan *Plan, service string) name.App { return plan.service(service).Manifest.Mounts[0].App }
	alone, together := mustConvert(t, Options{}, project("db")), mustConvert(t, Options{}, project("a", "db"))
	check.Equal(t, "at first", []name.App{lender(alone, "db"), lender(together, "a"), lender(together, "db")}, []name.App{"", "shop", "shop"})

	joined := mustConvert(t, Options{Records: alone.records(t)}, project("a", "db"))
	check.Equal(t, "once shared", []name.App{lender(joined, "a"), lender(joined, "db")}, []name.App{"shop-db", ""})
	check.Equal(t, "no longer shared", lender(mustConvert(t, Options{Records: together.records(t)}, project("b")), "b"), "shop")
	removed := map[name.App]Record{"shop": alone.records(t)["shop"].Remains()}
	check.Equal(t, "shared after a removal", lender(mustConvert(t, Options{Records: removed}, project("a", "db")), "a"), "shop-db")
	for _, records := range []map[name.App]Record{alone.records(t), removed} {
		_, err := convert(t, Options{Records: records}, project("renamed"))
		contains(t, fmt.Sprint(err), "x-torpor: {name: shop-db}")
	}

	const renamed = `{volumes: {pg: {name: shop_data}, data: {name: other}}, services: {db: {image: i, volumes: ["pg:/d", "data:/e"]}}}`
	mounts := mustConvert(t, Options{Records: alone.records(t)}, renamed).Apps[0].Manifest.Mounts
	check.Equal(t, "under other keys", mounts, []manifest.Mount{{Source: "volumes/data", Target: "/d"}, {Source: "volumes/data-new", Target: "/e"}})
}

// Such a record is from before projects had apps of their own.
func TestServiceThatWasDeployedOnItsOwnKeepsItsVolumesAndBinds(t *testing.T) {
	const yaml = `{volumes: {data: {}}, services: {a: {image: i, volumes: ["data:/d", "./db:/db"]}, b: {image: i, volumes: ["data:/d"]}}}`
	dir := filepath.Dir(check.Write(t, t.TempDir(), "compose.yaml", yaml))
	project, err := Load(t.Context(), []string{dir}, "shop")
	check.OK(t, err)
	old, err := ParseRecord(`{"volumes":{"shop_data":""}}`)
	check.OK(t, err)
	records := map[name.App]Record{"shop-a": old, "shop-b": old}
	for range 2 {
		plan := project.Convert(Options{Records: records})
		check.OK(t, plan.Err())
		own := manifest.Mount{Source: "volumes/data", Target: "/d"}
		check.Equal(t, "a", plan.service("a").Manifest.Mounts, []manifest.Mount{own, {Source: dir + "/db", Target: "/db"}})
		check.Equal(t, "b", plan.service("b").Manifest.Mounts, []manifest.Mount{own})
		records = plan.records(t)
		project, err = Load(t.Context(), []string{check.Write(t, t.TempDir(), "compose.yaml", yaml)}, "shop") // The next run is from another checkout.
		check.OK(t, err)
	}
}

func TestOnlyRelativePathsAreShipped(t *testing.T) {
	dir := t.TempDir()
	check.Write(t, dir, "above/a", "a")
	check.Write(t, dir, "shop/media/big", "big")
	check.Write(t, dir, "shop/conf/site", "site")
	check.Write(t, dir, "shop/more/compose.yaml", `services: {b: {image: i, volumes: ["./own:/o", "../conf/site:/s"]}}`)
	check.Write(t, dir, "shop/compose.yaml",
		`{include: [more/compose.yaml], services: {a: {image: i, volumes: ["../above:/a:ro", "./conf:/c:ro", "`+dir+`/shop/media:/m"]}}}`)
	project, err := Load(t.Context(), []string{filepath.Join(dir, "shop")}, "")
	check.OK(t, err)
	plan := project.Convert(Options{})
	check.OK(t, plan.Err())
	check.Equal(t, "files", plan.Own.Manifest.Files,
		[]manifest.ProjectFile{{Path: "parent-1/above", ReadOnly: true}, {Path: "project/conf", ReadOnly: true}, {Path: "project/conf/site"}, {Path: "project/more/own"}})
	contains(t, fmt.Sprint(project.Convert(Options{MaxBytes: 2}).Err()), "shop/conf, the files to ship are over the node's limit")
	check.Equal(t, "the absolute path", plan.service("a").Manifest.Mounts[2], manifest.Mount{Source: dir + "/shop/media", Target: "/m"})
}
