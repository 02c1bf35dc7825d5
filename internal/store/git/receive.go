package git

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync/atomic"
)

const branchPrefix = "refs/heads/"

// updateHook is what git runs for each ref of a push, once it has the objects and before it moves the ref. The
// hook only passes the question to [Repository.Receive] on descriptor 3, and the answer back from descriptor 4:
// lines for the user, each after a ">", and then the verdict. If the node dies, the hook refuses.
const updateHook = `#!/bin/sh
printf '%s %s %s\n' "$1" "$2" "$3" >&3
while IFS= read -r line <&4; do
	case $line in
	'>'*) printf '%s\n' "${line#?}" ;;
	accept) exit 0 ;;
	*) exit 1 ;;
	esac
done
exit 1
`

// ErrTooLarge means that a push was cut off at its limit, and changed nothing.
var ErrTooLarge = errors.New("the push is too large")

// Update is a push's request to move one ref.
type Update struct {
	Ref      string
	Old, New string // Old is empty for a new ref, and New for a deletion
}

// Branch returns the name of the update's branch, unless the ref is not a branch.
func (u Update) Branch() (string, bool) { return strings.CutPrefix(u.Ref, branchPrefix) }

// IsTag reports whether the ref is a tag.
func (u Update) IsTag() bool { return strings.HasPrefix(u.Ref, "refs/tags/") }

// Decide says whether git may make an update. The user sees the whole lines that it writes to say.
type Decide func(u Update, say io.Writer) (accept bool)

// Advertise writes the first answer of git's smart HTTP protocol, which lists the refs.
func (r *Repository) Advertise(ctx context.Context, w io.Writer) error {
	if _, err := io.WriteString(w, packet("# service=git-receive-pack\n")+flushPacket); err != nil {
		return err
	}
	return r.git.run(ctx, w, "receive-pack", "--stateless-rpc", "--advertise-refs", r.dir)
}

// Receive has git answer the second request of that protocol, which carries the push and may have at
// most limit bytes. It calls decide for one update at a time.
func (r *Repository) Receive(ctx context.Context, request io.Reader, limit int64, answer io.Writer, decide Decide) error {
	questions, asks, err := os.Pipe()
	if err != nil {
		return err
	}
	defer func() { _, _ = questions.Close(), asks.Close() }()
	hears, verdicts, err := os.Pipe()
	if err != nil {
		return err
	}
	defer func() { _, _ = hears.Close(), verdicts.Close() }()

	var complaint head
	limited := &limitedPush{request: request, left: limit, answer: answer}
	cmd := r.git.command(ctx, "receive-pack", "--stateless-rpc", r.dir)
	cmd.Stdin = limited
	cmd.Stdout = limited
	cmd.Stderr = &complaint
	cmd.ExtraFiles = []*os.File{asks, hears}
	cmd.Cancel = func() error { return nil } // Git is killed only if it lingers, so that it can still tell the user why.
	if err := cmd.Start(); err != nil {
		return err
	}
	_, _ = asks.Close(), hears.Close() // Only git has these ends now, so ours show when it has gone.
	ended := make(chan error, 1)
	go func() {
		ended <- cmd.Wait()
		_, _ = questions.Close(), verdicts.Close() // If git was killed, a hook may still have the other ends.
	}()
	answerHooks(questions, verdicts, decide)
	_ = verdicts.Close() // A hook that still asks is refused.
	err = <-ended
	switch {
	case limited.exceeded.Load():
		return ErrTooLarge
	case err != nil:
		return cmp.Or(context.Cause(ctx), fmt.Errorf("git receive-pack: %s", cmp.Or(complaint.text(), err.Error())))
	}
	return nil
}

func answerHooks(questions io.Reader, verdicts io.Writer, decide Decide) {
	for lines := bufio.NewScanner(questions); lines.Scan(); {
		verdict := "refuse\n"
		// Git has checked the ref's name, so that has no space.
		if words := strings.Split(lines.Text(), " "); len(words) == 3 {
			if decide(Update{Ref: words[0], Old: idOrNone(words[1]), New: idOrNone(words[2])}, quoter{verdicts}) {
				verdict = "accept\n"
			}
		}
		_, _ = io.WriteString(verdicts, verdict) // If this fails, git has gone.
	}
}

// idOrNone turns git's ID of all zeros into "".
func idOrNone(id string) string {
	if strings.Trim(id, "0") == "" {
		return ""
	}
	return id
}

// quoter writes lines for the hook to print. No text that it is given can pass for a verdict.
type quoter struct{ hook io.Writer }

func (q quoter) Write(text []byte) (int, error) {
	_, err := io.WriteString(q.hook, ">"+strings.ReplaceAll(strings.TrimSuffix(string(text), "\n"), "\n", "\n>")+"\n")
	return len(text), err
}

// limitedPush is git's input and output. At the limit it ends the input, on which git deletes what it has
// received. It then drops git's complaint about a short pack, which would mislead the user.
type limitedPush struct {
	request  io.Reader
	left     int64
	answer   io.Writer
	exceeded atomic.Bool
}

func (l *limitedPush) Read(p []byte) (int, error) {
	n, err := l.request.Read(p)
	l.left -= int64(n)
	if l.left < 0 {
		l.exceeded.Store(true)
		return 0, io.EOF
	}
	return n, err
}

func (l *limitedPush) Write(p []byte) (int, error) {
	if l.exceeded.Load() {
		return len(p), nil
	}
	return l.answer.Write(p)
}

// In git's protocol, a packet begins with its length in four hexadecimal digits.
const flushPacket = "0000"

func packet(text string) string { return fmt.Sprintf("%04x%s", len(text)+len(flushPacket), text) }

// Abort ends the answer to a push with a message for the user, on which the user's git fails.
func Abort(answer io.Writer, message string) error {
	const fatalBand = "\x03"
	_, err := io.WriteString(answer, packet(fmt.Sprintf("%s%.4000s\n", fatalBand, message))+flushPacket)
	return err
}
