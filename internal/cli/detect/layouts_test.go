package detect

import (
	"maps"
	"strings"
	"testing"
)

func djangoWith(settings string, more tree) tree {
	files := tree{
		"manage.py":        "os.environ.setdefault('DJANGO_SETTINGS_MODULE', 'site.settings')\n",
		"site/settings.py": "INSTALLED_APPS = ['django.contrib.staticfiles']\nSTATIC_URL = 'static/'\n" + settings + "\n",
	}
	maps.Copy(files, more)
	return files
}

func sqliteAt(name string) string {
	return "DATABASES = {'default': {\n 'ENGINE': 'django.db.backends.sqlite3',\n 'NAME': " + name + ",\n}}"
}

const (
	flaskCode = "from flask import Flask\napp = Flask(__name__)\n"
	goServer  = "package main\nfunc main() { http.ListenAndServe(os.Getenv(\"PORT\"), nil) }\n"
	nextApp   = `{"scripts": {"build": "next build", "start": "next start"}, "dependencies": {"next": "15"}}`
	viteApp   = `{"scripts": {"build": "vite build"}, "devDependencies": {"vite": "6"}}`
)

// layouts have the parts of the manifest that each should get; see assertHas.
var layouts = map[string]struct {
	files tree
	kind  string
	want  []string
}{
	"Django as it starts": {djangoWith(sqliteAt("BASE_DIR / 'db.sqlite3'")+"\nDEBUG = True", nil), "Django", []string{
		`keep = ["db.sqlite3", "media/"]`, `MEDIA_ROOT = "media"`, "/usr/bin/python3 -m gunicorn site.wsgi:application",
		"collectstatic", `path = "/static"`, "DEBUG is on", `hibernate = "1m"`, `idle = "24h"`, "!pip", `!dir = "media"`,
	}},
	"Django with its own paths": {
		djangoWith(sqliteAt(`os.path.join(BASE_DIR, "var", "a.db")`)+"\nMEDIA_ROOT = BASE_DIR / 'up'  # here\nMEDIA_URL = '/m/'\nSTATIC_ROOT = 'out'", nil), "Django",
		[]string{`keep = ["var/a.db", "up/"]`, "path = \"/m\"\ndir = \"up\"", `dir = "out"`, "!_ROOT =", "!Warning"},
	},
	"Django with paths that are not plain": {
		djangoWith(sqliteAt("BASE_DIR.parent / name")+"\nMEDIA_ROOT = '/srv/media'\nSTATIC_URL = 'https://cdn.example.com/s/'", nil), "Django",
		[]string{"where the SQLite database is", "where MEDIA_ROOT is", "![[static]]"},
	},
	"Django in the data directory": {
		djangoWith(sqliteAt(`os.environ["DATA_DIR"] + "/a.db"`)+"\nMEDIA_ROOT = os.environ['DATA_DIR']", nil), "Django", []string{"!\nkeep", "!Warning"},
	},
	"Django whose uploads name media": {
		djangoWith("", tree{"a/models.py": "f = FileField(upload_to='media/')"}), "Django", []string{`keep = ["media/"]`, "!MEDIA_ROOT"},
	},
	"Django with timers of its own": {djangoWith("", tree{"requirements.txt": "Django\nAPScheduler\n"}), "Django", []string{"APScheduler", "!hibernate"}},
	"Django with split settings": {tree{
		"manage.py": `setdefault("DJANGO_SETTINGS_MODULE", "config.settings.local")`, "config/settings/base.py": sqliteAt(`"a.db"`) + "\nDEBUG = True",
		"config/wsgi.py": `setdefault("DJANGO_SETTINGS_MODULE", "config.settings.live")`, "config/settings/live.py": "DEBUG = False",
	}, "Django", []string{"from config.settings.live import", "config.wsgi:application", `"a.db"`, "!Warning"}},
	"Flask with a package called uploads": {tree{"app.py": flaskCode + "prefix = '/uploads'", "uploads/views.py": ""}, "Flask", []string{"!\nkeep"}},
	"Django from Heroku": {
		djangoWith("", tree{"requirements.txt": "Django\n", "package.json": viteApp, "Procfile": "web: gunicorn site.wsgi\nrelease: ./manage.py migrate\n"}),
		"Django with a Procfile",
		[]string{"pip install", `command = ".venv/bin/python -m gunicorn site.wsgi"`, `.venv/bin:$PATH"; ./manage.py migrate`, "hibernate", "!Warning"},
	},
	"Flask with no server": {tree{"app.py": flaskCode}, "Flask", []string{"python3 -m flask --app app:app run", "development server", "must have Flask"}},
	"Flask in src, with uv": {
		tree{"src/shop/__init__.py": flaskCode, "uv.lock": "", "pyproject.toml": `dependencies = ["gunicorn"]`, "migrations/alembic.ini": ""}, "Flask",
		[]string{"uv sync", "gunicorn shop:app", `PYTHONPATH = "src"`, "db upgrade"},
	},
	"FastAPI from pyproject.toml": {
		tree{"main.py": "api: FastAPI = FastAPI()\ne = 'sqlite:///./a.db'\n", "pyproject.toml": "[project]\ndependencies = ['fastapi[standard]']\n"}, "FastAPI",
		[]string{"tomllib", "uvicorn main:api", `keep = ["a.db"]`, "!Warning"},
	},
	"a Python script": {tree{"server.py": "os.environ['PORT']\nsqlite3.connect('../out.db')"}, "Python", []string{`command = "python3 server.py"`, "!out.db"}},
	"Rails 8": {tree{
		"config/application.rb": "class Application < Rails::Application", "Gemfile": "gem 'propshaft'\n", "config/master.key": "", "package.json": viteApp,
		"config/database.yml":               "test:\n  database: db/test.sqlite3\n\nproduction:\n  primary:\n    database: storage/p.sqlite3\n  queue:\n    database: db/q.sqlite3\n",
		"config/environments/production.rb": "config.force_ssl = true",
	}, "Rails", []string{`keep = ["storage/", "db/q.sqlite3"]`, `scratch = ["tmp/", "log/"]`, "assets:precompile", "db:prepare", "hibernate", "RAILS_MASTER_KEY", "HTTPS", "!TORPOR_TOKEN"}},
	"Rack on the machine's Puma": {tree{"config.ru": ""}, "Rack", []string{`command = "puma -b`, "!build"}},
	"Rack with no Puma":          {tree{"config.ru": "", "Gemfile": "gem 'rack'\n"}, "Rack", []string{"bundle exec rackup"}},
	"Sinatra":                    {tree{"my app.rb": "require 'sinatra'\n"}, "Sinatra", []string{"ruby './my app.rb' -o $HOST"}},
	"PHP at the top":             {tree{"index.php": "", "composer.json": `{"require": {"php": "8"}}`}, "PHP", []string{"any file in the app's directory", "!composer"}},
	"Laravel": {tree{
		"artisan": "", "public/index.php": "", "composer.json": `{"require": {"laravel/framework": "11"}}`, "config/database.php": "database_path('database.sqlite')",
		"Procfile": "web: vendor/bin/heroku-php-apache2 public/",
	}, "Laravel with a Procfile", []string{"php -S $HOST:$PORT -t public", "composer install", `"database/database.sqlite"`, "APP_KEY"}},
	"Symfony": {tree{"symfony.lock": "", "public/index.php": ""}, "Symfony", []string{`"var/cache/"`}},
	"Go at the top": {
		tree{"go.mod": "", "main.go": "package main\n", "gen/gen.go": "//go:build ignore\npackage main\n"}, "Go",
		[]string{`go build -o bin/server ."`, "nothing here seems to read $PORT", "!main packages"},
	},
	"Go in cmd":          {tree{"go.mod": "", "cmd/a/a.go": "package main\n", "cmd/b/b.go": goServer}, "Go", []string{"bin/server ./cmd/b", "!hibernate", "of 2 main packages", "!seems to read"}},
	"Go with a Procfile": {tree{"go.mod": "", "cmd/b/b.go": goServer, "Procfile": "web: b"}, "Go with a Procfile", []string{"-o bin/ ./...", `bin:$PATH"; b`}},
	"Node with a lockfile": {
		tree{"package.json": `{"scripts": {"start": "tsx a.ts"}, "dependencies": {"a": "1"}}`, "pnpm-lock.yaml": "", "_config.yml": ""}, "Node",
		[]string{"pnpm install --frozen-lockfile", `command = "pnpm run start"`},
	},
	"Node with only a script": {tree{"server.js": "s.listen(process.env.PORT)"}, "Node", []string{`command = "node server.js"`, "!build"}},
	"Node that builds with Vite": {
		tree{"package.json": `{"scripts": {"build": "vite build", "start": "node s.js"}, "devDependencies": {"vite": "6"}}`}, "Node", []string{`command = "node s.js"`},
	},
	"Next.js": {
		tree{"package.json": nextApp, "package-lock.json": "", "Dockerfile": "FROM node"}, "Next.js",
		[]string{"npm ci", "npm run build", "next start -H $HOST -p $PORT", `scratch = [".next/"]`, `dir = ".next/static"`},
	},
	"Next.js, exported":         {tree{"package.json": nextApp, "next.config.ts": "{ output: 'export' }"}, "Next.js", []string{`dir = "out"`, "!command", "!hibernate"}},
	"Nuxt":                      {tree{"package.json": `{"dependencies": {"nuxt": "3"}}`}, "Nuxt", []string{"node .output/server/index.mjs"}},
	"SvelteKit":                 {tree{"package.json": `{"devDependencies": {"@sveltejs/adapter-node": "5", "vite": "6"}}`}, "SvelteKit", []string{"node build/index.js"}},
	"Astro":                     {tree{"package.json": `{"dependencies": {"astro": "5", "@astrojs/node": "9"}}`}, "Astro", []string{"node dist/server/entry.mjs"}},
	"Vite":                      {tree{"package.json": viteApp, "index.html": "", "vite.config.js": "outDir: './www'"}, "static site, built by Vite", []string{`dir = "www"`, `fallback = "index.html"`, "!command"}},
	"Hugo as a module":          {tree{"hugo.toml": "", "go.mod": ""}, "static site, built by Hugo", []string{`build = "hugo"`}},
	"Jekyll":                    {tree{"_config.yml": "", "Gemfile": "", "index.html": ""}, "static site, built by Jekyll", []string{"bundle exec jekyll build"}},
	"MkDocs":                    {tree{"mkdocs.yml": ""}, "static site, built by MkDocs", []string{`dir = "site"`}},
	"a site with tools":         {tree{"public/index.html": "", "package.json": "{}", "index.js": "alert(1)", "Dockerfile": "FROM nginx"}, "static site", []string{`dir = "public"`, "!build"}},
	"a site beside code":        {tree{"index.html": "", "tool.py": ""}, "static site", []string{"source code too"}},
	"only workers":              {tree{"Procfile": "# a bot\n\nBot_1:./bot\n"}, "Procfile", []string{`listen = "none"`, `name = "bot-1"`, "!Warning"}},
	"a Dockerfile":              {tree{"Dockerfile": "from nginx\nexpose 80\n"}, "Dockerfile", []string{`dockerfile = "Dockerfile"`, "!Warning", "!listen"}},
	"a Dockerfile for BuildKit": {tree{"Dockerfile": "FROM a\nRUN --mount=type=secret,id=a make\n"}, "Dockerfile", []string{"no EXPOSE", "build_secrets"}},

	"PHP with a Dockerfile": {tree{"index.php": "", "Dockerfile": "FROM php:apache"}, "Dockerfile", []string{"!php -S"}},
	"Flask with a Dockerfile and no gunicorn": {
		tree{"app.py": "app = Flask(__name__)", "requirements.txt": "flask", "Dockerfile": "FROM python"}, "Dockerfile", []string{"!development server"},
	},
	"nodemon with a Dockerfile": {tree{"package.json": `{"scripts": {"start": "nodemon a.js"}}`, "Dockerfile": "FROM node"}, "Dockerfile", []string{"!npm"}},
	"Node with a Dockerfile":    {tree{"package.json": `{"scripts": {"start": "node dev.js"}}`, "Dockerfile": "FROM node"}, "Node", []string{"!db create"}},
	"Python with PostgreSQL and Redis": {
		tree{"app.py": "PORT", "requirements.txt": "psycopg[binary]==3.2\nredis>=5\n# pymysql\n"}, "Python",
		[]string{"torpor db create postgres blog-db --for blog", "torpor db create redis blog-redis --for blog", "$REDIS_URL", "!mariadb"},
	},
	"a Dockerfile with MySQL": {tree{"Dockerfile": "FROM a", "go.mod": "require github.com/go-sql-driver/mysql v1.8.1"}, "Dockerfile", []string{"db create mariadb blog-db"}},
	"Prisma": {
		tree{"server.js": "PORT", "prisma/schema.prisma": "datasource db {\n  provider = \"postgresql\"\n}"}, "Node", []string{"db create postgres", "!redis"},
	},
	"a package that only looks like a driver": {tree{"server.js": "PORT", "package.json": `{"dependencies": {"pg-format": "1"}}`}, "Node", []string{"!db create"}},
}

func TestEachLayoutGetsItsManifestHoweverItsFilesWereSaved(t *testing.T) {
	for title, c := range layouts {
		t.Run(title, func(t *testing.T) {
			found, _ := detect(t, c.files)
			if found.Kind != c.kind {
				t.Errorf("got kind %q, want %q", found.Kind, c.kind)
			}
			assertHas(t, found.Manifest+strings.Join(found.Warnings, "\n"), c.want...)
			if saved, _ := detect(t, c.files.fromWindows()); saved.Manifest != found.Manifest {
				t.Errorf("with CRLF and a byte-order mark, got:\n%s", saved.Manifest)
			}
		})
	}
}
