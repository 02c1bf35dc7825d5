package detect

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/torpor-host/torpor/internal/core/name"
)

const commentWidth = 100

// slowToStart lists the kinds of project that take half a second or more to start.
var slowToStart = []string{"Django", "Rails", "FastAPI", "Next.js", "Nuxt"}

// document is TOML that is being written.
type document struct{ strings.Builder }

func (pl *plan) render(app name.App) string {
	var d document
	d.comment("Written by `torpor init` for: " + pl.kind + ". `torpor check` validates any change.")
	d.set("name", string(app))
	for _, warning := range pl.warnings {
		d.paragraph("Warning: " + warning + ".")
	}
	for _, db := range pl.databases {
		d.paragraph("It seems to need " + db.Title + ". This makes one, and gives the app $" + db.Engine.Variable() + ":")
		d.WriteString("#   " + db.Command + "\n")
	}
	switch {
	case pl.command != "":
		d.paragraph(pl.commandNote)
		d.set("command", pl.command)
	case pl.dockerfile != "":
		d.paragraph("The node builds it with Docker. What it writes in /data, or in a VOLUME, lasts.")
		d.set("dockerfile", pl.dockerfile)
	case !pl.serves():
		d.paragraph("It takes no requests.")
		d.set("listen", "none")
	}
	if len(pl.build) > 0 {
		d.paragraph(strings.TrimSpace("Runs on the node, once for each release, whose files are read-only afterwards. " + pl.buildNote))
		d.set("build", script(pl.build))
	}
	if len(pl.env) > 0 {
		d.table("[env]", "For secrets, use `torpor env set`.")
		for _, v := range pl.env {
			d.set(v.name, v.value)
		}
	}
	if pl.migrate != "" {
		d.table("[deploy]", "")
		d.comment("Runs once for each instance, before a new release does.")
		d.set("migrate", pl.migrate)
	}
	if pl.command != "" || pl.dockerfile != "" {
		d.table("[sleep]", "")
		d.list("ignore_sets", []string{"scanners"}, `Probes for /.env and the like do not wake it. "monitors" and "crawlers" can be added.`)
	}
	if kind, _, _ := strings.Cut(pl.kind, " "); pl.command != "" && !pl.keepsTime && slices.Contains(slowToStart, kind) {
		d.comment("It is slow to start, so when idle it is frozen and paged out to swap, and resumes at once. With no swap it keeps its memory.")
		d.set("hibernate", "1m")
		d.set("idle", "24h")
	}
	pl.renderData(&d)
	pl.renderLists(&d)
	return d.String()
}

func (pl *plan) renderData(d *document) {
	if len(pl.keep)+len(pl.scratch) == 0 {
		if pl.command != "" {
			d.paragraph("The app can write in $DATA_DIR. To let it write beside its code, name the paths:")
			d.WriteString("# [data]\n# keep = [\"app.db\", \"uploads/\"]\n")
		}
		return
	}
	d.table("[data]", "")
	d.list("keep", pl.keep, "These last, and are not uploaded: a first `torpor deploy --seed .` brings what is in them here.")
	d.list("scratch", pl.scratch, "These can be written, and go with the release.")
}

func (pl *plan) renderLists(d *document) {
	for _, s := range pl.statics {
		d.table("[[static]]", "Served with no wake.")
		d.set("path", s.path)
		d.set("dir", s.dir)
		if s.fallback != "" {
			d.set("fallback", s.fallback)
		}
	}
	for _, w := range pl.workers {
		d.table("[[worker]]", "")
		d.set("name", w.name)
		d.set("command", w.command)
		if pl.serves() {
			d.WriteString("# always = true\n")
		}
	}
}

// script joins shell lines so that the first failure ends the script.
func script(lines []string) string {
	if len(lines) == 1 {
		return lines[0]
	}
	return "set -e\n" + strings.Join(lines, "\n") + "\n"
}

func (d *document) table(header, remark string) {
	if remark != "" {
		header += " # " + remark
	}
	d.WriteString("\n" + header + "\n")
}

func (d *document) paragraph(comment string) {
	d.WriteString("\n")
	d.comment(comment)
}

func (d *document) comment(text string) {
	line := "#"
	for _, word := range strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || unicode.IsControl(r) }) {
		if len(line)+1+len(word) > commentWidth && line != "#" {
			d.WriteString(line + "\n")
			line = "#"
		}
		line += " " + word
	}
	if line != "#" {
		d.WriteString(line + "\n")
	}
}

func (d *document) set(key, value string) { d.WriteString(key + " = " + quote(value) + "\n") }

func (d *document) list(key string, values []string, comment string) {
	if len(values) == 0 {
		return
	}
	quoted := make([]string, len(values))
	for i, value := range values {
		quoted[i] = quote(value)
	}
	d.comment(comment)
	d.WriteString(key + " = [" + strings.Join(quoted, ", ") + "]\n")
}

// quote returns s as a TOML string, of the kind that needs the fewest escapes.
func quote(s string) string {
	printable := !strings.ContainsFunc(s, func(r rune) bool { return r != '\n' && unicode.IsControl(r) })
	switch {
	case printable && strings.HasSuffix(s, "\n") && !strings.Contains(s, "'''"):
		return "'''\n" + s + "'''"
	case printable && strings.ContainsAny(s, `"\`) && !strings.ContainsAny(s, "'\n"):
		return "'" + s + "'"
	}
	var b strings.Builder
	for _, r := range s {
		switch {
		case r == '"' || r == '\\':
			b.WriteString(`\` + string(r))
		case unicode.IsControl(r):
			fmt.Fprintf(&b, `\u%04X`, r)
		default:
			b.WriteRune(r)
		}
	}
	return `"` + b.String() + `"`
}
