package detect

import (
	"encoding/json"
	"path"
	"strings"
)

func php(p *project) *plan {
	index := p.first("public/index.php", "web/index.php", "public_html/index.php", "www/index.php", "index.php")
	if index == "" {
		return nil
	}
	pl := &plan{
		kind:        "PHP",
		command:     "php -S $HOST:$PORT -t " + path.Dir(index),
		isDevServer: true,
		commandNote: "PHP's own server, which reads no .htaccess.",
		env:         []variable{{"PHP_CLI_SERVER_WORKERS", "4"}},
	}
	if needsComposer(p) {
		pl.build = []string{"composer install --no-dev --no-interaction --optimize-autoloader"}
	}
	switch {
	case p.has("artisan"):
		laravel(p, pl)
	case p.has("symfony.lock"):
		pl.kind, pl.scratch = "Symfony", []string{"var/cache/", "var/log/"}
		pl.env = append(pl.env, variable{"APP_ENV", "prod"})
		pl.warnf("Symfony needs a .env file, and none is uploaded: bring it back with a line !.env in .torporignore")
	default:
		pl.keepWhatCodeNames(p.code(".php"))
	}
	if index == "index.php" {
		pl.serverAdvice = "PHP's server gives visitors any file in the app's directory, even torpor.toml or a kept database: " +
			"move what is public to public/, and run `torpor init --force`"
	}
	return pl
}

func needsComposer(p *project) bool {
	var composer struct{ Require, Autoload json.RawMessage }
	p.decodeJSON("composer.json", &composer)
	// A package's name contains a slash. The names of PHP itself and of its extensions do not.
	return !p.has("vendor/autoload.php") && (strings.Contains(string(composer.Require), "/") || composer.Autoload != nil)
}

func laravel(p *project, pl *plan) {
	pl.kind, pl.migrate = "Laravel", "php artisan migrate --force"
	pl.env = append(pl.env, variable{"APP_ENV", "production"}, variable{"LOG_CHANNEL", "stderr"})
	pl.keep, pl.scratch = []string{"storage/app/"}, []string{"storage/framework/", "storage/logs/", "bootstrap/cache/"}
	if strings.Contains(p.text("config/database.php"), "database.sqlite") {
		pl.keep = append(pl.keep, "database/database.sqlite")
		pl.migrate = "touch database/database.sqlite && " + pl.migrate
	}
	pl.warnf(".env is not uploaded, and Laravel needs its APP_KEY: run `torpor env import %s .env` first", p.app)
}
