package process

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/torpor-host/torpor/internal/runtime/runner"
)

// blockedError names the directory or file whose mode keeps an app's user from reaching a target.
type blockedError struct {
	target, obstacle string
	uid              int
}

func (e *blockedError) Error() string {
	return fmt.Sprintf("the app's user (uid %d) cannot use %s, because %s is closed to other users: "+
		"move it, run `chmod o+x %[3]s`, or start the node with --run-as-self", e.uid, e.target, e.obstacle)
}

// lookPath finds program as the app's shell would: relative to dir, or on path.
// It skips files that the app's user cannot reach.
func lookPath(program, dir, path string, user *runner.User) (string, error) {
	candidates, where := []string{program}, "in the app's directory"
	if filepath.IsAbs(program) {
		where = "on this machine"
	} else if !strings.Contains(program, "/") {
		candidates, where = nil, "on the app's PATH, "+path
		for _, entry := range filepath.SplitList(path) {
			candidates = append(candidates, filepath.Join(entry, program))
		}
	}
	var failure error
	for _, candidate := range candidates {
		if !filepath.IsAbs(candidate) {
			candidate = filepath.Join(dir, candidate)
		}
		info, err := os.Stat(candidate)
		if err != nil || info.IsDir() {
			continue
		}
		if info.Mode()&0o111 == 0 {
			err = fmt.Errorf("%s is not executable: run `chmod +x` on it and deploy again", program)
		} else if err = checkReachable(candidate, user); err == nil {
			return candidate, nil
		}
		if failure == nil {
			failure = err
		}
	}
	if failure == nil {
		failure = fmt.Errorf("%w: %q is not %s", errNoCommand, program, where)
	}
	return "", failure
}

var errNoCommand = errors.New("command not found")

// checkReachable returns a [*blockedError] if user may not enter or execute path.
func checkReachable(path string, user *runner.User) error {
	if user == nil {
		return nil
	}
	routes := []string{path}
	if resolved, err := filepath.EvalSymlinks(path); err == nil && resolved != path {
		routes = append(routes, resolved)
	}
	for _, route := range routes {
		var steps []string
		for p := route; p != filepath.Dir(p); p = filepath.Dir(p) {
			steps = append(steps, p)
		}
		for _, step := range slices.Backward(steps) {
			if info, err := os.Stat(step); err == nil && !mayExecute(info, user) {
				return &blockedError{target: path, obstacle: step, uid: user.UID}
			}
		}
	}
	return nil
}

func mayExecute(info fs.FileInfo, user *runner.User) bool {
	switch stat := info.Sys().(*syscall.Stat_t); {
	case int(stat.Uid) == user.UID:
		return info.Mode()&0o100 != 0
	case int(stat.Gid) == user.GID:
		return info.Mode()&0o010 != 0
	}
	return info.Mode()&0o001 != 0
}

// explainSpawn replaces the kernel's terse error with its cause, if the cause can be found.
func explainSpawn(err error, cmd command) error {
	if cause := checkReachable(cmd.dir, cmd.user); cause != nil {
		return cause
	}
	if cause := checkInterpreter(cmd.path, cmd.dir, getenv(cmd.env, "PATH"), cmd.user); cause != nil {
		return cause
	}
	return fmt.Errorf("start %s: %w", cmd.args[0], err)
}

// explainExit says why a shell could not find (127) or run (126) a program.
func explainExit(status int, spec runner.Spec) string {
	if status != 126 && status != 127 {
		return ""
	}
	path := getenv(spec.Env, "PATH")
	for i, word := range spec.Command.Words() {
		found, err := lookPath(word, spec.Dir, path, spec.User)
		if err == nil {
			err = checkInterpreter(found, spec.Dir, path, spec.User)
		}
		// Any word may name a program, but only the first word certainly does.
		_, blocked := errors.AsType[*blockedError](err)
		if blocked || err != nil && i == 0 && !errors.Is(err, errNoCommand) {
			return err.Error()
		}
	}
	if status == 127 {
		return "command not found on the app's PATH, " + path
	}
	return ""
}

// checkInterpreter reports what is wrong with a script's #! line, if anything.
func checkInterpreter(script, dir, path string, user *runner.User) error {
	f, err := os.OpenFile(script, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil // An unreadable script explains nothing.
	}
	defer func() { _ = f.Close() }()
	line, _ := bufio.NewReader(io.LimitReader(f, 256)).ReadString('\n')
	rest, isScript := strings.CutPrefix(line, "#!")
	words := strings.Fields(rest)
	if !isScript || len(words) == 0 {
		return nil
	}
	if strings.HasSuffix(line, "\r\n") {
		return fmt.Errorf("%s has Windows line endings: save it with LF", filepath.Base(script))
	}
	if filepath.Base(words[0]) == "env" && len(words) == 2 {
		words = words[1:]
	}
	if _, err := lookPath(words[0], dir, path, user); err != nil {
		return fmt.Errorf("the interpreter of %s: %s", filepath.Base(script), err.Error())
	}
	return nil
}
