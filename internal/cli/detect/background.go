package detect

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

// The remedies for each way of working in the background.
const (
	forQueue     = "its jobs wait while the app sleeps: run its consumer as a [[worker]] with always = true"
	forScheduler = `its timers do not run while the app sleeps: move them to [[schedule]], or set sleep.idle = "never"`
	forCrontab   = "nothing runs its crontab here: give each job a [[schedule]] with a command"
	forInProcess = `its jobs run in the server, and stop when that sleeps: hold a veto while they run, or set sleep.idle = "never"`
	forLaravel   = `nothing calls it here: add a [[worker]] with command = "php artisan schedule:work" and always = true, or give each task a [[schedule]]`
)

// library is a queue or a scheduler, with the names of its packages.
type library struct{ title, packages, remedy string }

// ecosystems say where each language lists and imports its libraries.
var ecosystems = []struct {
	lists     []string
	extension string
	libraries []library
}{
	{pythonLists, ".py", []library{
		{"Celery", "celery", forQueue},
		{"RQ", "rq django-rq", forQueue},
		{"Huey", "huey", forQueue},
		{"Dramatiq", "dramatiq", forQueue},
		{"Django Q", "django-q django-q2", forQueue},
		{"arq", "arq", forQueue},
		{"Procrastinate", "procrastinate", forQueue},
		{"APScheduler", "apscheduler flask-apscheduler django-apscheduler", forScheduler},
		{"django-crontab", "django-crontab", forCrontab},
	}},
	{[]string{"Gemfile"}, ".rb", []library{
		{"Sidekiq", "sidekiq", forQueue},
		{"Solid Queue", "solid_queue", forQueue},
		{"GoodJob", "good_job", forQueue},
		{"Resque", "resque", forQueue},
		{"Delayed Job", "delayed_job delayed_job_active_record", forQueue},
		{"Sucker Punch", "sucker_punch", forInProcess},
		{"whenever", "whenever", forCrontab},
		{"Clockwork", "clockwork", forScheduler},
		{"rufus-scheduler", "rufus-scheduler", forScheduler},
	}},
	{[]string{"package.json"}, "", []library{
		{"BullMQ", "bullmq bull", forQueue},
		{"Bee-Queue", "bee-queue", forQueue},
		{"pg-boss", "pg-boss", forQueue},
		{"Graphile Worker", "graphile-worker", forQueue},
		{"Agenda", "agenda", forScheduler},
		{"node-cron", "node-cron", forScheduler},
		{"node-schedule", "node-schedule", forScheduler},
		{"a cron library", "cron croner bree @nestjs/schedule", forScheduler},
	}},
	{[]string{"go.mod"}, "", []library{
		{"robfig/cron", "robfig/cron", forScheduler},
		{"gocron", "gocron", forScheduler},
		{"Asynq", "hibiken/asynq", forQueue},
		{"River", "riverqueue/river", forQueue},
	}},
	{[]string{"composer.json"}, "", []library{
		{"Horizon", "laravel/horizon", forQueue},
		{"Symfony Messenger", "symfony/messenger", forQueue},
	}},
}

var (
	importLine      = regexp.MustCompile(`(?m)^[ \t]*(?:import|from|require)[ \t]+["']?([\w-]+)`)
	laravelSchedule = regexp.MustCompile(`Schedule::\w+\(|\$schedule->\w+\(`)
	laravelQueue    = regexp.MustCompile(`implements\s+ShouldQueue`)
)

func (pl *plan) warnOfBackgroundWork(p *project) {
	if pl.command == "" { // The project has no server that could sleep.
		return
	}
	for _, e := range ecosystems {
		used := dependencies(p, e.lists) + "\n" + imports(p.code(e.extension))
		for _, l := range e.libraries {
			if slices.ContainsFunc(strings.Fields(l.packages), func(pkg string) bool { return names(used, pkg) }) {
				pl.warnf("the app uses %s, and %s", l.title, l.remedy)
				pl.keepsTime = pl.keepsTime || l.remedy == forScheduler || l.remedy == forInProcess
			}
		}
	}
	if laravelSchedule.MatchString(uncommented(p.text("routes/console.php", "app/Console/Kernel.php", "bootstrap/app.php"))) {
		pl.warnf("the app uses Laravel's scheduler, and %s", forLaravel)
	}
	if anyMatch(p.code(".php"), laravelQueue) {
		pl.warnf("the app uses Laravel's queue, and %s", forQueue)
	}
	for _, w := range pl.workers {
		pl.warnf("the Procfile's %s stops while the app sleeps: set always = true on its [[worker]], or have it hold a veto while it works", w.name)
	}
}

// dependencies returns the text of a project's dependency lists. From package.json it takes
// only the dependencies, because any word elsewhere may be a script's name.
func dependencies(p *project, lists []string) string {
	if lists[0] != "package.json" {
		return p.text(lists...)
	}
	var pkg packageJSON
	p.decodeJSON(lists[0], &pkg)
	return strings.Join(slices.Collect(maps.Keys(pkg.Dependencies)), "\n")
}

// imports returns the modules that the code imports. That covers a project that
// lists no dependencies and uses the machine's packages.
func imports(code []source) string {
	var modules []string
	for _, s := range code {
		for _, match := range importLine.FindAllStringSubmatch(s.text, -1) {
			modules = append(modules, match[1])
		}
	}
	slices.Sort(modules)
	return strings.Join(slices.Compact(modules), "\n")
}
