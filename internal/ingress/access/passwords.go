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

// maxRemembered is the size of one generation of the cache of correct passwords.
const maxRemembered = 20_000

// fingerprint is a salted hash of an htpasswd line, a user and a password.
type fingerprint [sha256.Size]byte

// passwords checks passwords. It caches only correct passwords, so that guesses
// cannot push them out. Changing a line changes its fingerprints.
type passwords struct {
	salt   string
	queue  *queue
	shared singleflight.Group // lets a page's many requests share one check

	mu    sync.Mutex // guards right
	right recent[fingerprint, struct{}]
}

func newPasswords(checkers int) *passwords {
	return &passwords{salt: rand.Text(), queue: newQueue(checkers), right: recent[fingerprint, struct{}]{generation: maxRemembered}}
}

// check reports whether one of lines matches the user and password. Its only error is errBusy.
func (p *passwords) check(who requester, lines []htpasswd.Line, user, password string) (bool, error) {
	// An unknown user is checked against the first line, so that timing does not reveal which users exist.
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
		time.Sleep(time.Since(start)) // Wrong guesses thus use only half of a checker's CPU time.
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
