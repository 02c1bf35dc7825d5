package detect

import "path"

// generators lists the static site generators. Each is recognised by any one of its files.
var generators = []struct {
	kind, build, dir string
	files            []string
}{
	{"Hugo", "hugo", "public", []string{"hugo.toml", "hugo.yaml", "archetypes/default.md"}},
	{"MkDocs", "mkdocs build", "site", []string{"mkdocs.yml"}},
	{"Jekyll", "jekyll build", "_site", []string{"_config.yml"}},
}

func generatedSite(p *project) *plan {
	if app := node(p); app != nil && app.command != "" {
		return nil // If the project also has an app, the generator only builds its documentation.
	}
	for _, g := range generators {
		if p.first(g.files...) == "" {
			continue
		}
		pl := &plan{build: []string{g.build}, buildNote: "The node must have " + g.kind + "."}
		if g.kind == "Jekyll" && p.has("Gemfile") {
			pl, _ = rubyPlan(p, "")
			pl.build = append(pl.build, "bundle exec "+g.build)
		}
		pl.kind, pl.statics = "static site, built by "+g.kind, []static{{path: "/", dir: g.dir}}
		return pl
	}
	return nil
}

func plainSite(p *project) *plan {
	index := p.first("index.html", "public/index.html", "dist/index.html", "build/index.html", "_site/index.html",
		"site/index.html", "www/index.html", "html/index.html", "docs/index.html")
	if index == "" {
		return nil
	}
	site := static{path: "/", dir: path.Dir(index)}
	if p.has(path.Join(site.dir, "404.html")) {
		site.fallback = "404.html"
	}
	pl := &plan{kind: "static site", statics: []static{site}}
	if site.dir == "." && len(p.code(".go", ".py", ".rb", ".php")) > 0 {
		pl.warnf("visitors can fetch every file here but dotfiles, source code too: name what is private in .torporignore")
	}
	return pl
}
