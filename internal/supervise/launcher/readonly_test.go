package launcher

import (
	"strings"
	"testing"
)

func TestRefusedWriteIsNamedWithTheKeyToAdd(t *testing.T) {
	for output, want := range map[string]string{
		"sh: 1: cannot create count.txt: Permission denied":                                                 `"count.txt" to data.keep`,
		"bash: line 1: out/a b: Read-only file system":                                                      `"out/" to data.keep`,
		"mkdir: cannot create directory ‘uploads’: Permission denied":                                       `"uploads/" to data.keep`,
		"touch: cannot touch 'tmp/x': Permission denied":                                                    `"tmp/" to data.scratch`,
		"    mkdir(name, mode)\nPermissionError: [Errno 13] Permission denied: '/view/media'":               `"media/" to data.keep`,
		"PermissionError: [Errno 13] Permission denied: './state.json'\nWorker exiting":                     `"state.json" to data.keep`,
		"Error: EACCES: permission denied, mkdir '/release/.next/cache/images'":                             `".next/" to data.scratch`,
		"x.rb:1:in `initialize': Permission denied @ rb_sysopen - /view/log/production.log (Errno::EACCES)": `"log/" to data.scratch`,
		"PHP Warning:  file_put_contents(data/pages/a.txt): Failed to open stream: Permission denied in x":  `"data/pages/" to data.keep`,
		"2026/01/02 03:04:05 open notes.txt: permission denied":                                             `"notes.txt" to data.keep`,
		"java.io.FileNotFoundException: var/cache/x (Permission denied)":                                    `"var/cache/" to data.scratch`,
		"    db = sqlite3.connect('app.db')\nsqlite3.OperationalError: unable to open database file":        `"app.db" to data.keep`,
		"django.db.utils.OperationalError: unable to open database file":                                    `"db.sqlite3" to data.keep`,
		"SqliteError: attempt to write a readonly database":                                                 "its path to data.keep",
		"PermissionError: [Errno 13] Permission denied: 'db.json.tmp'":                                      "save by renaming",
		"PermissionError: [Errno 13] Permission denied: 'a' -> 'db.json'":                                   "save by renaming",
		"open state/db.tmp: permission denied":                                                              `"state/" to data.keep`,

		"PermissionError: [Errno 13] Permission denied: '/etc/shadow'": "",
		"open ../other/x: permission denied":                           "",
		"sh: 1: ./server: Permission denied":                           "",
		"listen tcp :80: bind: permission denied":                      "",
		"panic: out of cheese":                                         "",
	} {
		if got := explainRefusedWrite(strings.Split(output, "\n"), "/view", "", "/release"); !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("%s\n got %q\nwant %q", output, got, want)
		}
	}
}
