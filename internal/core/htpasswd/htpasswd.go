// Package htpasswd reads and checks the lines of Apache's password files. It does no I/O.
package htpasswd

import (
	"crypto/sha1"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"golang.org/x/crypto/bcrypt"
)

const (
	// MaxCost is the highest bcrypt cost that is accepted. At this cost a check takes about a second.
	MaxCost = 14
	// MaxPassword is the length of the longest password that htpasswd hashes.
	MaxPassword = 255

	maxUser   = 255
	shaPrefix = "{SHA}"
	remedy    = "make the line with `htpasswd -nB USER`"
)

var (
	bcryptForm = regexp.MustCompile(`^\$2[aby]\$\d\d\$[./A-Za-z0-9]{53}$`)
	apr1Form   = regexp.MustCompile(`^\$apr1\$[^$\s]{1,8}\$[./A-Za-z0-9]{22}$`)
	shaForm    = regexp.MustCompile(`^\{SHA\}[+/A-Za-z0-9]{27}=$`)
)

// Line is a user's name, a colon, and the hash of their password.
type Line string

// User returns the user's name.
func (l Line) User() string {
	user, _, _ := strings.Cut(string(l), ":")
	return user
}

// Validate says what is wrong with a line. The error quotes none of the line,
// because a malformed hash may be a password.
func (l Line) Validate() error {
	user, hash, found := strings.Cut(string(l), ":")
	switch {
	case !found || user == "":
		return errors.New("the line is not of the form USER:HASH: " + remedy)
	case len(user) > maxUser || strings.ContainsFunc(user, unicode.IsControl):
		return fmt.Errorf("the user's name has a control character or over %d bytes: choose another", maxUser)
	case apr1Form.MatchString(hash), shaForm.MatchString(hash):
		return nil
	case strings.HasPrefix(hash, "$$"):
		return errors.New("the hash has its dollar signs doubled, as in a Compose file: write each once")
	case !bcryptForm.MatchString(hash):
		return errors.New("what follows the colon is not a whole bcrypt, apr1 or {SHA} hash: " + remedy)
	}
	if cost, err := bcrypt.Cost([]byte(hash)); err != nil || cost > MaxCost {
		return fmt.Errorf("the bcrypt cost is %s, and must be %d to %d, since any visitor can cause a check: "+
			"make the line with `htpasswd -nB -C 10 USER`", hash[4:6], bcrypt.MinCost, MaxCost)
	}
	return nil
}

// Matches reports whether the line is valid and has the hash of password. It is slow by design.
func (l Line) Matches(password string) bool {
	_, hash, _ := strings.Cut(string(l), ":")
	var got string
	switch {
	case len(password) > MaxPassword || l.Validate() != nil:
		return false
	case strings.HasPrefix(hash, shaPrefix):
		sum := sha1.Sum([]byte(password))
		got = shaPrefix + base64.StdEncoding.EncodeToString(sum[:])
	case strings.HasPrefix(hash, apr1Prefix):
		salt, _, _ := strings.Cut(hash[len(apr1Prefix):], "$")
		got = apr1(password, salt)
	default:
		return bcrypt.CompareHashAndPassword([]byte(hash), []byte(password)) == nil
	}
	return subtle.ConstantTimeCompare([]byte(got), []byte(hash)) == 1
}
