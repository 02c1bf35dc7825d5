package detect

import (
	"path"
	"regexp"
	"strings"

	"github.com/torpor-host/torpor/internal/core/manifest"
)

const (
	venvPython = ".venv/bin/python"
	// listDependencies prints the dependencies in pyproject.toml. Installing the
	// project itself would require it to be a package.
	listDependencies = `-c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")'`
	// compile compiles the bytecode in the build, since Python cannot save it in a read-only release and would
	// redo the work on each wake. Errors are ignored, because a file that does not compile may never be
	// imported.
	compile = ` -m compileall -qq -x '/\.' . || true`
)

// interpreter is the Python that runs an app.
type interpreter struct {
	project *project
	path    string
	install []string // the build's first lines
	// isSystem means that the interpreter sees the packages of the machine's own Python.
	isSystem bool
}

// pythonLists are the files that may list a project's dependencies.
var pythonLists = []string{"requirements.txt", "requirements/base.txt", "requirements/prod.txt", "requirements/production.txt", "pyproject.toml", "Pipfile"}

func (p *project) systemHas(module string) bool {
	return p.installed("usr/lib*/python3*/*-packages/"+module, "usr/local/lib/python3*/dist-packages/"+module)
}

var listsDependencies = regexp.MustCompile(`(?ms)^\[project\].*^dependencies\s*=`)

// choosePython picks the interpreter. If the machine's Python has the framework, it is named by its path,
// because the first Python on PATH may belong to a version manager and lack the framework.
func choosePython(p *project, framework string) interpreter {
	py := interpreter{project: p, path: "python3"}
	if framework != "" && p.systemHas(framework) {
		py.path, py.isSystem = "/usr/bin/python3", true
	}
	// Packages that the machine has need not be fetched, so such a build may need no network.
	venv, pip := py.path+" -m venv --system-site-packages .venv", venvPython+" -m pip install --disable-pip-version-check -r "
	switch requirements := p.first("requirements.txt", "requirements/production.txt", "requirements/prod.txt"); {
	case requirements != "":
		py.install = []string{venv, pip + requirements}
	case p.has("uv.lock"):
		py.install, py.isSystem = []string{"uv sync --frozen --no-dev --compile-bytecode --link-mode copy"}, false
	case p.has("poetry.lock") || strings.Contains(p.text("pyproject.toml"), "[tool.poetry.dependencies]"):
		py.install, py.isSystem = []string{"POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --no-root --only main"}, false
	case p.has("Pipfile"):
		py.install, py.isSystem = []string{"PIPENV_VENV_IN_PROJECT=1 pipenv install"}, false
	case listsDependencies.MatchString(p.text("pyproject.toml")):
		py.install = []string{venv, venvPython + " " + listDependencies + " > .venv/requirements.txt", pip + ".venv/requirements.txt"}
	default:
		return py
	}
	py.path = venvPython
	return py
}

// has reports whether the app will be able to import a module, whose package has the same name.
func (py interpreter) has(module string) bool {
	return py.install != nil && names(py.project.text(pythonLists...), module) || py.isSystem && py.project.systemHas(module)
}

// plan returns what all Python apps have in common.
func (py interpreter) plan(kind, framework string) *plan {
	pl := &plan{kind: kind, env: []variable{{"PYTHONUNBUFFERED", "1"}}, adapt: py.adapt}
	pl.build = append(pl.build, py.install...)
	pl.build = append(pl.build, py.path+compile)
	if framework != "" && py.install == nil && !py.isSystem {
		pl.warnf("there is no requirements.txt, so the node's python3 must have %s: list it in one, and run `torpor init --force`", framework)
	}
	return pl
}

var pythonProgram = regexp.MustCompile(`(^|&& |; )(?:python3?|(gunicorn|uvicorn|hypercorn|daphne|celery|flask|alembic)) `)

// adapt rewrites well-known programs as `python -m` calls. A program that is installed on the
// machine is not in the virtual environment, and would not see the packages there.
func (py interpreter) adapt(command string) string {
	adapted := pythonProgram.ReplaceAllStringFunc(command, func(found string) string {
		match := pythonProgram.FindStringSubmatch(found)
		if match[2] != "" {
			return match[1] + py.path + " -m " + match[2] + " "
		}
		return match[1] + py.path + " "
	})
	if py.install != nil && !strings.HasPrefix(adapted, py.path) {
		return onPath(path.Dir(venvPython), adapted)
	}
	return adapted
}

// serveWSGI runs an application under gunicorn if there is one, and else the framework's own server.
func (py interpreter) serveWSGI(pl *plan, application, fallback string) {
	if py.has("gunicorn") {
		pl.command = py.path + " -m gunicorn " + application + " --bind $HOST:$PORT --threads 4"
		return
	}
	pl.command = py.path + " " + fallback
	pl.isDevServer = true
	pl.serverAdvice = "this runs the framework's development server: add gunicorn to the requirements or install it, and run `torpor init --force`"
}

var (
	flaskApp     = regexp.MustCompile(`(?m)^(\w+)\s*(?::[^=\n]+)?=\s*(?:flask\.)?Flask\(`)
	fastAPIApp   = regexp.MustCompile(`(?m)^(\w+)\s*(?::[^=\n]+)?=\s*(?:fastapi\.)?FastAPI\(`)
	appFactory   = regexp.MustCompile(`(?m)^def (create_app|make_app)\(`)
	usesInstance = regexp.MustCompile(`instance_path|flask_sqlalchemy`)
	moduleName   = regexp.MustCompile(`^[\w.]+$`)
)

// python recognises Flask, FastAPI, and a script that serves by itself.
func python(p *project) *plan {
	code := p.code(".py")
	pl := pythonFramework(p, code)
	if pl == nil {
		script := p.first("app.py", "main.py", "server.py")
		if script == "" && p.first("requirements.txt", "pyproject.toml", "Pipfile") == "" && !pythonProgram.MatchString(readProcfile(p).command("web")) {
			return nil
		}
		py := choosePython(p, "")
		pl = py.plan("Python", "")
		if readsPort.MatchString(p.text(script)) {
			pl.runOwnServer(py.path+" "+script, code)
		}
	}
	pl.keepWhatCodeNames(code)
	return pl
}

func pythonFramework(p *project, code []source) *plan {
	for _, s := range code {
		file, inSrc := strings.CutPrefix(s.path, "src/")
		module := strings.ReplaceAll(strings.TrimSuffix(strings.TrimSuffix(file, ".py"), "/__init__"), "/", ".")
		if !moduleName.MatchString(module) {
			continue
		}
		var pl *plan
		switch factory := capture(appFactory, s.text); {
		case flaskApp.MatchString(s.text):
			pl = flask(p, module+":"+capture(flaskApp, s.text))
		case fastAPIApp.MatchString(s.text):
			pl = fastAPI(p, module+":"+capture(fastAPIApp, s.text))
		case factory != "" && strings.Contains(s.text, "Flask("):
			pl = flask(p, module+":"+factory+"()")
		case factory != "" && strings.Contains(s.text, "FastAPI("):
			pl = fastAPI(p, "--factory "+module+":"+factory)
		default:
			continue
		}
		if inSrc {
			pl.env = append(pl.env, variable{"PYTHONPATH", "src"})
		}
		return pl
	}
	return nil
}

func flask(p *project, application string) *plan {
	py, application := choosePython(p, "flask"), manifest.Quote(application)
	pl := py.plan("Flask", "Flask")
	py.serveWSGI(pl, application, "-m flask --app "+application+" run --host $HOST --port $PORT")
	if p.hasDir("instance") || anyMatch(p.code(".py"), usesInstance) {
		pl.addKeep("instance/")
	}
	if p.has("migrations/alembic.ini") {
		pl.migrate = py.path + " -m flask --app " + application + " db upgrade"
	}
	return pl
}

var bringsUvicorn = regexp.MustCompile(`(?i)fastapi\[(?:standard|all)`)

func fastAPI(p *project, application string) *plan {
	py := choosePython(p, "fastapi")
	pl := py.plan("FastAPI", "FastAPI")
	pl.command = py.path + " -m uvicorn " + application + " --host $HOST --port $PORT"
	if !py.has("uvicorn") && !bringsUvicorn.MatchString(p.text(pythonLists...)) {
		pl.serverAdvice = "FastAPI needs a server: add uvicorn to the requirements, or install it"
	}
	if p.has("alembic.ini") {
		pl.migrate = py.path + " -m alembic upgrade head"
	}
	return pl
}
