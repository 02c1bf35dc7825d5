// Package integrity has SQLite check the databases in a scratch copy of an instance's data.
//
// SQLite parses what the app wrote, so it runs in a child process that is confined like the app.
package integrity

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

const (
	argument = "check-databases"
	magic    = "SQLite format 3\x00"
	timeout  = time.Hour
)

// Report is what a check found.
type Report struct {
	Files     int   `json:"files"`
	Bytes     int64 `json:"bytes"`
	Databases int   `json:"databases"` // that passed
	// Unchecked counts the databases that this SQLite cannot check, as when one needs the app's own collation.
	Unchecked int `json:"unchecked"`
	// Damage names the first database that failed, and why. It is empty if none did.
	Damage string `json:"damage"`
}

// Check examines dir in a child process, which may modify dir. The child runs
// as user, or as the node's user if user is nil.
func Check(ctx context.Context, processes runner.Runner, i *catalog.Instance, dir string, user *runner.User) (Report, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var last string
	exit, err := runner.Run(ctx, processes, runner.Spec{
		Label:   runner.Label{ID: name.NewID(), Role: lifecycle.RoleStream, Instance: i.Name, InstanceID: i.ID, StartedAt: time.Now().UTC()},
		Command: manifest.Command{Args: []string{"torpor", argument, dir}}, Own: true,
		Dir: "/", User: user, Writes: []string{dir},
	}, func(_ time.Time, lines []string) {
		if len(lines) > 0 {
			last = lines[len(lines)-1]
		}
	})
	var report Report
	if err != nil {
		return report, fmt.Errorf("check its databases: %w", err)
	}
	if !exit.OK() || json.Unmarshal([]byte(last), &report) != nil {
		return Report{}, fmt.Errorf("check its databases: the process %s, saying %.300q", exit, last)
	}
	return report, nil
}

// BecomeChecker runs the check and exits if [Check] started this process, and
// otherwise returns. A program that uses Check must call it first in main.
func BecomeChecker() {
	if len(os.Args) != 3 || os.Args[1] != argument {
		return
	}
	report, err := examine(os.Args[2])
	if err == nil {
		err = json.NewEncoder(os.Stdout).Encode(report)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func examine(dir string) (Report, error) {
	report, databases, err := survey(dir)
	if err != nil {
		return report, err
	}
	for _, path := range databases {
		verdict, err := checkDatabase(filepath.Join(dir, path))
		failure, _ := errors.AsType[*sqlite.Error](err)
		switch {
		case err == nil && verdict == "ok":
			report.Databases++
		case err == nil:
			report.Damage = fmt.Sprintf("%.200q: %.200q", path, verdict)
			return report, nil
		case failure != nil && (failure.Code()&0xff == sqlite3.SQLITE_CORRUPT || failure.Code()&0xff == sqlite3.SQLITE_NOTADB):
			report.Damage = fmt.Sprintf("%.200q: %.200q", path, err)
			return report, nil
		case failure != nil && failure.Code()&0xff == sqlite3.SQLITE_ERROR:
			// The database needs a collation, function or module that only the app has.
			report.Unchecked++
		default:
			return report, fmt.Errorf("check %.200q: %w", path, err)
		}
	}
	return report, nil
}

// survey counts the files and finds the databases. It must run before any
// check, since SQLite deletes a log when it closes a database.
func survey(dir string) (report Report, databases []string, _ error) {
	err := filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		if err != nil || e.Type() == fs.ModeSymlink {
			report.Files++
			return err
		}
		if err := os.Chmod(path, 0o700); err != nil || e.IsDir() { // The app may have denied even its own user permission.
			return err
		}
		size, isDatabase, err := sniff(path)
		report.Files, report.Bytes = report.Files+1, report.Bytes+size
		if isDatabase {
			databases = append(databases, path[len(dir)+1:])
		}
		return err
	})
	return report, databases, err
}

func sniff(path string) (size int64, isDatabase bool, _ error) {
	f, err := os.Open(path)
	if err != nil {
		return 0, false, err
	}
	start := make([]byte, len(magic))
	_, _ = io.ReadFull(f, start) // A shorter file is no database.
	size, err = f.Seek(0, io.SeekEnd)
	return size, string(start) == magic, errors.Join(err, f.Close())
}

// checkDatabase opens a database for writing, so that SQLite recovers it from its log as it would for the app.
func checkDatabase(path string) (verdict string, _ error) {
	db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path, RawQuery: "mode=rw"}).String())
	if err != nil {
		return "", err
	}
	err = db.QueryRowContext(context.Background(), "PRAGMA integrity_check(1)").Scan(&verdict)
	return verdict, errors.Join(err, db.Close())
}
