package walstream

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	_ "modernc.org/sqlite" // The driver.

	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestMain(m *testing.M) {
	BecomeAgent()
	if len(os.Args) == 2 && os.Args[1] == "app" {
		serveApp()
		return
	}
	m.Run()
}

// action is one thing for an app to do.
type action struct {
	Do   string // see [perform]
	File string
	Text string // statements, or another file
	Size int
}

func execute(file, statements string) action { return action{Do: "exec", File: file, Text: statements} }

// serveApp plays an app in its working directory. It is a process of its own, as locks belong to processes.
func serveApp() {
	open := make(map[string]*sql.DB)
	for requests := json.NewDecoder(os.Stdin); ; {
		var a action
		if requests.Decode(&a) != nil {
			return
		}
		result, err := perform(open, a)
		if err != nil {
			result = "error: " + err.Error()
		}
		fmt.Printf("%q\n", result)
	}
}

func perform(open map[string]*sql.DB, a action) (result string, err error) {
	db := open[a.File]
	if db == nil && (a.Do == "exec" || a.Do == "digest") {
		if db, err = openDatabase(a.File); err != nil {
			return "", err
		}
		open[a.File] = db
	}
	switch a.Do {
	case "exec":
		_, err = db.Exec(a.Text)
	case "digest":
		return digest(db)
	case "close":
		if db != nil {
			err = db.Close()
		}
		delete(open, a.File)
	case "write":
		err = errors.Join(os.MkdirAll(filepath.Dir(a.File), 0o755), os.WriteFile(a.File, contentOf(a.File, a.Size), 0o644))
	case "copy":
		var content []byte
		if content, err = os.ReadFile(a.File); err == nil {
			err = os.WriteFile(a.Text, content, 0o644)
		}
	case "rename":
		err = os.Rename(a.File, a.Text)
	case "delete":
		err = os.RemoveAll(a.File)
	case "count":
		go countFor(a.File, a.Text)
	}
	return "", err
}

// countFor writes ever higher numbers over one file and then the other, as a database of another kind would.
func countFor(first, second string) {
	one, _ := os.Create(first) // The test sees that a file is missing.
	other, _ := os.Create(second)
	for n := 0; ; n++ {
		for _, f := range []*os.File{one, other} {
			_, _ = f.WriteAt(fmt.Appendf(nil, "%012d", n), 0)
		}
	}
}

// contentOf returns bytes that do not compress, and depend only on its arguments.
func contentOf(name string, size int) []byte {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8(sha256.Sum256([]byte(name))).Read(content) // It never fails.
	return content
}

// openDatabase sets no busy timeout, so that another process's lock is an error.
func openDatabase(path string) (*sql.DB, error) {
	db, err := sql.Open("sqlite", "file:"+(&url.URL{Path: path}).EscapedPath()+"?_pragma=synchronous(off)")
	if err == nil {
		db.SetMaxOpenConns(1)
	}
	return db, err
}

// digest sums up a database's schema and the rows of its table t, and begins with the number of rows.
func digest(db *sql.DB) (string, error) {
	var schema, rows string
	var count int
	err := db.QueryRow(`SELECT coalesce(group_concat(sql), '') FROM (SELECT sql FROM sqlite_schema ORDER BY name)`).Scan(&schema)
	if err == nil && schema != "" {
		err = db.QueryRow(`SELECT count(*), coalesce(group_concat(rowid || x), '') FROM t`).Scan(&count, &rows)
	}
	return fmt.Sprintf("%d rows, %.6x", count, sha256.Sum256([]byte(schema+rows))), err
}

// app is a process that runs [serveApp].
type app struct {
	t       *testing.T
	cmd     *exec.Cmd
	in      io.Writer
	results *bufio.Reader
}

func startApp(t *testing.T, dir string) *app {
	program, err := os.Executable()
	check.OK(t, err)
	a := &app{t: t, cmd: exec.Command(program, "app")}
	a.cmd.Dir, a.cmd.Stderr = dir, t.Output()
	in, errIn := a.cmd.StdinPipe()
	out, errOut := a.cmd.StdoutPipe()
	check.OK(t, errors.Join(errIn, errOut, a.cmd.Start()))
	a.in, a.results = in, bufio.NewReader(out)
	t.Cleanup(a.kill)
	return a
}

func (a *app) kill() {
	_ = a.cmd.Process.Kill() // It may have been killed before.
	_ = a.cmd.Wait()
}

func (a *app) signal(s syscall.Signal) { _ = a.cmd.Process.Signal(s) } // It may have been killed.

// try returns an action's result or error, as text.
func (a *app) try(what action) (result string) {
	a.t.Helper()
	check.OK(a.t, json.NewEncoder(a.in).Encode(what))
	line, err := a.results.ReadBytes('\n')
	check.OK(a.t, err)
	_, err = fmt.Fscanf(bytes.NewReader(line), "%q", &result)
	check.OK(a.t, err)
	return result
}

// do performs actions that must succeed.
func (a *app) do(all ...action) {
	a.t.Helper()
	for _, what := range all {
		if result := a.try(what); result != "" {
			a.t.Fatalf("%+v: %s", what, result)
		}
	}
}
