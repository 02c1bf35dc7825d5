package statedir

import (
	"bytes"
	"errors"
	"os"
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/check"
)

const handedOff = `{"7":{"between":true}}`

// leftForRestart returns a state in which a node has saved handedOff.
func leftForRestart(t *testing.T) *State {
	s, err := Open(t.Context(), Dir(t.TempDir()))
	check.OK(t, err)
	t.Cleanup(func() { _ = s.Close() })
	check.OK(t, s.SaveHandoff([]byte(handedOff)))
	return s
}

func TestHandoffIsTakenOnce(t *testing.T) {
	s := leftForRestart(t)
	for _, want := range []string{handedOff, ""} {
		if got, err := s.TakeHandoff(); err != nil || string(got) != want {
			t.Errorf("got %q and %v, want %q", got, err, want)
		}
	}
}

// replaceFile puts another file in a file's place, with the same time and the content that edit returns.
func replaceFile(path string, edit func([]byte) []byte) error {
	info, statErr := os.Stat(path)
	content, readErr := os.ReadFile(path)
	if err := errors.Join(statErr, readErr); err != nil {
		return err
	}
	draft := path + draftSuffix
	return errors.Join(os.WriteFile(draft, edit(content), 0o600), os.Chtimes(draft, info.ModTime(), info.ModTime()), os.Rename(draft, path))
}

func TestHandoffThatIsInDoubtIsDropped(t *testing.T) {
	for what, change := range map[string]func(s *State, file string) error{
		"cut short": func(_ *State, file string) error { return os.Truncate(file, 20) },
		"altered": func(_ *State, file string) error {
			return replaceFile(file, func(b []byte) []byte { return bytes.Replace(b, []byte(`"7"`), []byte(`"8"`), 1) })
		},
		"with a copy of the journal":   func(s *State, _ string) error { return replaceFile(s.Journal(), bytes.Clone) },
		"with a journal written since": func(s *State, _ string) error { return os.WriteFile(s.Journal()+"-wal", []byte("frames"), 0o600) },
	} {
		s := leftForRestart(t)
		file := s.join(privateDir, handoffFile)
		check.OK(t, change(s, file))
		if got, err := s.TakeHandoff(); got != nil || err != nil {
			t.Errorf("%s: got %q and %v", what, got, err)
		}
		if _, err := os.Stat(file); err == nil {
			t.Errorf("%s: it is still there", what)
		}
	}
}
