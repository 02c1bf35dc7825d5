package statedir

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"strings"
)

const adminSecretFile = "admin.secret"

// AdminSecretFile returns the path of the secret that callers on the admin
// socket must present, if the node requires one.
func (d Dir) AdminSecretFile() string { return d.join(privateDir, adminSecretFile) }

// AdminSecret returns the admin secret, or "" if it is missing or the caller cannot read it.
func (d Dir) AdminSecret() string {
	secret, _ := os.ReadFile(d.AdminSecretFile()) // The node's refusal says what is missing.
	return strings.TrimSpace(string(secret))
}

// MakeAdminSecret returns the admin secret, and creates it if there is none.
func (s *State) MakeAdminSecret() (string, error) {
	if secret := s.AdminSecret(); secret != "" {
		return secret, nil
	}
	if err := os.Remove(s.AdminSecretFile()); err != nil && !errors.Is(err, fs.ErrNotExist) { // A crash may have left the file empty.
		return "", err
	}
	secret := rand.Text()
	return secret, writeDurably(s.AdminSecretFile(), []byte(secret+"\n"))
}
