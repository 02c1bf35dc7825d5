package access

import (
	"crypto/rand"
	"crypto/sha256"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/torpor-host/torpor/internal/core/htpasswd"
)

// maxRemembered is how many right passwords are remembered at the least.
const maxRemembered = 20_000

// fingerprint stands for a line, a user and a password, and does not give the password away.
type fingerprint [sha256.Size]byte

// passwords checks passwords, and remembers only the right ones, so that
// guesses push nobody out. A changed line is a new fingerprint.
type passwords struct {
	salt   string
	queue  *queue
	shared singleflight.Group // a page's many requests need one check

	mu    sync.Mutex // guards right
	right recent[fingerprint, struct{}]
}

func newPasswords(checkers int) *passwords {
	return &passwords{salt: rand.Text(), queue: newQueue(checkers), right: recent[fingerprint, struct{}]{generation: maxRemembered}}
}

// check reports whether one of lines is the user's and has that password. It fails with errBusy.
func (p *passwords) check(who asker, lines []htpasswd.Line, user, password string) (bool, error) {
	// A stranger is checked against the first line, so that the time taken does not tell.
	index := slices.IndexFunc(lines, func(l htpasswd.Line) bool { return l.User() == user })
	line := lines[max(index, 0)]
	key := p.fingerprint(line, user, password)
	if p.recall(key) {
		return true, nil
	}
	right, err, _ := p.shared.Do(string(key[:]), func() (any, error) {
		leave, err := p.queue.enter(who)
		if err != nil {
			return false, err
		}
		defer leave()
		start := time.Now()
		if p.recall(key) || line.Matches(password) && index >= 0 {
			p.remember(key)
			return true, nil
		}
		time.Sleep(time.Since(start)) // So guesses get only half of a checker's time.
		return false, nil
	})
	return right.(bool), err
}

func (p *passwords) fingerprint(line htpasswd.Line, user, password string) fingerprint {
	text := append(make([]byte, 0, 256), p.salt...)
	text = append(append(text, line...), ':') // Neither a hash nor a user's name has a colon.
	text = append(append(text, user...), ':')
	return sha256.Sum256(append(text, password...))
}

func (p *passwords) recall(key fingerprint) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, known := p.right.get(key)
	if known {
		p.right.put(key, struct{}{})
	}
	return known
}

func (p *passwords) remember(key fingerprint) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.right.put(key, struct{}{})
}
