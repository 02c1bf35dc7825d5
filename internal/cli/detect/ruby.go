package detect

import (
	"regexp"
	"strings"

	"github.com/torpor-host/torpor/internal/core/manifest"
)

var (
	productionSection = regexp.MustCompile(`(?m)^production:.*\n((?:[ \t].*\n?|\n)*)`)
	railsDatabase     = regexp.MustCompile(`(?m)database:\s*["']?([\w./-]+\.(?:db|sqlite3?))`)
	forcesSSL         = regexp.MustCompile(`force_ssl\s*=\s*true`)
	classicSinatra    = regexp.MustCompile(`(?m)^require\s*\(?["']sinatra["']`)
)

// rubyPlan returns what all Ruby apps have in common, and the prefix that runs a command with the app's gems.
func rubyPlan(p *project, kind string) (_ *plan, bundleExec string) {
	pl := &plan{kind: kind, env: []variable{{"RACK_ENV", "production"}}}
	if !p.has("Gemfile") {
		return pl, ""
	}
	pl.env = append(pl.env, variable{"BUNDLE_WITHOUT", "development:test"})
	pl.build = []string{"bundle check || { bundle config set --local path vendor/bundle && bundle install; }"}
	pl.buildNote = "Gems are fetched unless the node has them all."
	return pl, "bundle exec "
}

func rails(p *project) *plan {
	if !strings.Contains(p.text("config/application.rb"), "Rails::Application") {
		return nil
	}
	pl, bundleExec := rubyPlan(p, "Rails")
	pl.env = append(pl.env, variable{"RAILS_ENV", "production"}, variable{"RAILS_LOG_TO_STDOUT", "1"})
	pl.adapt = railsSecret(p, pl)
	// A killed launch would leave a pid file in tmp/, and the next launch would refuse to start.
	pl.command = pl.adapt(bundleExec + "rails server -b $HOST -p $PORT -P $TMPDIR/server.pid")
	pl.scratch, pl.keep = []string{"tmp/", "log/"}, []string{"storage/"}
	if p.has("config/database.yml") {
		pl.migrate = pl.adapt(bundleExec + "rails db:prepare")
		for _, match := range railsDatabase.FindAllStringSubmatch(capture(productionSection, uncommented(p.text("config/database.yml"))), -1) {
			pl.addKeep(local(match[1]))
		}
	}
	if gems := p.text("Gemfile"); p.has("config/initializers/assets.rb") || names(gems, "propshaft") || names(gems, "sprockets-rails") {
		pl.build = append(pl.build, "SECRET_KEY_BASE=unused "+bundleExec+"rails assets:precompile")
	}
	if p.hasDir("public") {
		pl.statics = []static{{path: "/", dir: "public"}}
	}
	if forcesSSL.MatchString(uncommented(p.text("config/environments/production.rb"))) {
		pl.warnf("config.force_ssl is on in production, so the app works only over HTTPS")
	}
	return pl
}

// railsSecret returns a function that gives a command the secret that Rails needs to start.
func railsSecret(p *project, pl *plan) func(string) string {
	if key := p.first("config/master.key", "config/credentials/production.key"); key != "" {
		pl.warnf("%s is uploaded with the code, where previews have it too: name it in .torporignore, and set RAILS_MASTER_KEY with `torpor env set`", key)
		return func(command string) string { return command }
	}
	pl.commandNote = "Until you set SECRET_KEY_BASE with `torpor env set`, it is the instance's own lasting secret."
	return func(command string) string {
		return "export SECRET_KEY_BASE=${SECRET_KEY_BASE:-$TORPOR_TOKEN}; " + command
	}
}

// rack recognises a config.ru, and a Sinatra app that runs itself.
func rack(p *project) *plan {
	pl, bundleExec := rubyPlan(p, "Rack")
	code := p.code(".rb", ".ru")
	pl.keepWhatCodeNames(code)
	if p.has("config.ru") {
		pl.command = bundleExec + "rackup -o $HOST -p $PORT"
		pl.isDevServer = true
		if names(p.text("Gemfile"), "puma") || bundleExec == "" && p.installed("usr/bin/puma", "usr/local/bin/puma") {
			pl.command = bundleExec + "puma -b tcp://$HOST:$PORT"
			pl.isDevServer = false
		}
		return pl
	}
	for _, s := range code {
		if classicSinatra.MatchString(s.text) {
			pl.kind, pl.command = "Sinatra", bundleExec+"ruby "+manifest.Quote("./"+s.path)+" -o $HOST -p $PORT"
			return pl
		}
	}
	pl.kind = "Ruby"
	if p.has("Gemfile") {
		return pl
	}
	return nil
}
