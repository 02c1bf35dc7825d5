package detect

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/torpor-host/torpor/internal/core/manifest"
)

// packageJSON is the part of package.json that says how to build and run.
type packageJSON struct {
	Main            string
	Scripts         struct{ Build, Prestart, Start string }
	Dependencies    map[string]string
	DevDependencies map[string]string
}

func (pkg packageJSON) uses(dependency string) bool {
	_, always := pkg.Dependencies[dependency]
	_, toBuild := pkg.DevDependencies[dependency]
	return always || toBuild
}

// packageManagers have install commands that include the development
// dependencies whatever NODE_ENV says, because builds need them.
var packageManagers = []struct{ lockfile, program, install string }{
	{"package-lock.json", "npm", "npm ci --include=dev --no-audit"},
	{"pnpm-lock.yaml", "pnpm", "pnpm install --frozen-lockfile --prod=false"},
	{"yarn.lock", "yarn", "NODE_ENV=development yarn install --frozen-lockfile"},
	{"bun.lock", "bun", "bun install --frozen-lockfile"},
	{"bun.lockb", "bun", "bun install --frozen-lockfile"},
	{"package.json", "npm", "npm install --include=dev --no-audit"},
}

// builtServers are the frameworks whose build makes a server that reads $HOST and $PORT.
var builtServers = []struct{ dependency, kind, entry string }{
	{"nuxt", "Nuxt", ".output/server/index.mjs"},
	{"@sveltejs/adapter-node", "SvelteKit", "build/index.js"},
	{"@astrojs/node", "Astro", "dist/server/entry.mjs"},
}

// siteBuilders lists the static site builders. Vite is last, because others are
// built on it. A single-page app needs a fallback.
var siteBuilders = []struct{ dependency, kind, dir, fallback string }{
	{"@sveltejs/adapter-static", "SvelteKit", "build", ""},
	{"astro", "Astro", "dist", ""},
	{"gatsby", "Gatsby", "public", ""},
	{"@11ty/eleventy", "Eleventy", "_site", ""},
	{"@docusaurus/core", "Docusaurus", "build", "404.html"},
	{"react-scripts", "Create React App", "build", "index.html"},
	{"@vue/cli-service", "Vue CLI", "dist", "index.html"},
	{"parcel", "Parcel", "dist", "index.html"},
	{"vite", "Vite", "dist", "index.html"},
}

var (
	nextExport     = regexp.MustCompile(`output["']?\s*:\s*["']export["']`)
	viteOutDir     = regexp.MustCompile(`outDir\s*:\s*["']([^"']+)["']`)
	plainNodeStart = regexp.MustCompile(`^node [\w./= -]+$`)
	previewStart   = regexp.MustCompile(`^(?:npx )?(?:vite|astro|gatsby|@11ty/eleventy|eleventy|docusaurus|react-scripts|vue-cli-service|parcel|serve|npm run dev)(?: |$)`)
)

func node(p *project) *plan {
	if p.first("package.json", "server.js") == "" {
		return nil
	}
	var pkg packageJSON
	p.decodeJSON("package.json", &pkg)
	pl := &plan{kind: "Node", adapt: func(command string) string { return onPath("node_modules/.bin", command) }}
	manager := pl.buildPackage(p, pkg)
	code := p.code(".js", ".mjs", ".cjs", ".ts")
	if !pl.runFramework(p, pkg) && !pl.serveBuiltSite(p, pkg) {
		if command := nodeCommand(p, pkg, manager); command != "" {
			pl.runOwnServer(command, code)
			pl.isDevServer = developmentStart.MatchString(pkg.Scripts.Start)
		}
	}
	if pl.command != "" || !pl.serves() {
		pl.env = []variable{{"NODE_ENV", "production"}}
		pl.keepWhatCodeNames(code)
	}
	if p.hasDir("prisma/migrations") && pl.command != "" {
		pl.migrate = "node_modules/.bin/prisma migrate deploy"
	}
	return pl
}

// buildPackage adds the install and build lines, and returns the package manager's name.
func (pl *plan) buildPackage(p *project, pkg packageJSON) string {
	for _, m := range packageManagers {
		if !p.has(m.lockfile) {
			continue
		}
		if len(pkg.Dependencies)+len(pkg.DevDependencies) > 0 {
			pl.build = append(pl.build, m.install)
		}
		if pkg.Scripts.Build != "" {
			pl.build = append(pl.build, m.program+" run build")
		}
		return m.program
	}
	return "npm"
}

func (pl *plan) runFramework(p *project, pkg packageJSON) bool {
	if pkg.uses("next") {
		pl.runNext(p, pkg)
		return true
	}
	for _, f := range builtServers {
		if pkg.uses(f.dependency) {
			pl.kind, pl.command = f.kind, "node "+f.entry
			return true
		}
	}
	return false
}

func (pl *plan) runNext(p *project, pkg packageJSON) {
	const next = "node_modules/.bin/next"
	pl.kind = "Next.js"
	if pkg.Scripts.Build == "" {
		pl.build = append(pl.build, next+" build")
	}
	switch start := pkg.Scripts.Start; {
	case nextExport.MatchString(uncommented(p.text("next.config.js", "next.config.mjs", "next.config.ts"))):
		pl.statics = []static{{path: "/", dir: "out", fallback: "404.html"}}
		return
	case plainNodeStart.MatchString(start):
		pl.command, pl.commandNote = start, mustListen
	default:
		pl.command = next + " start -H $HOST -p $PORT"
	}
	pl.scratch = []string{".next/"}
	pl.statics = []static{{path: "/_next/static", dir: ".next/static"}}
}

func (pl *plan) serveBuiltSite(p *project, pkg packageJSON) bool {
	start := pkg.Scripts.Start
	hasServer := start != "" && !previewStart.MatchString(start) || start == "" && p.has("server.js")
	if hasServer || pkg.Scripts.Build == "" {
		return false
	}
	for _, b := range siteBuilders {
		if !pkg.uses(b.dependency) {
			continue
		}
		if b.kind == "Vite" && pkg.uses("@sveltejs/kit") {
			return false // The project's adapter builds for another hosting service.
		}
		dir := local(capture(viteOutDir, uncommented(p.text("vite.config.js", "vite.config.mjs", "vite.config.ts"))))
		pl.kind, pl.statics = "static site, built by "+b.kind, []static{{path: "/", dir: cmp.Or(dir, b.dir), fallback: b.fallback}}
		return true
	}
	return false
}

var nodeListens = regexp.MustCompile(`\.listen\(|\bPORT\b`)

// nodeCommand returns the start command. It avoids the package manager where it
// can, because that is slow to start.
func nodeCommand(p *project, pkg packageJSON, manager string) string {
	switch start := pkg.Scripts.Start; {
	case plainNodeStart.MatchString(start) && pkg.Scripts.Prestart == "":
		return start
	case start != "":
		return manager + " run start"
	}
	// A script with one of these names could also be meant for browsers.
	entries := []string{local(pkg.Main), "server.js", "index.js", "app.js", "server.mjs", "index.mjs"}
	at := slices.IndexFunc(entries, func(file string) bool { return nodeListens.MatchString(p.text(file)) })
	if at < 0 {
		return ""
	}
	return "node " + manifest.Quote(entries[at])
}
