package s3

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const whereKeysGo = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY for the node, or put them in ~/.aws/credentials"

type credentials struct{ id, secret, token string }

// findCredentials looks in the environment and then in the shared file. It asks no server and runs no program.
func findCredentials(getenv func(string) string) (credentials, error) {
	lookup := getenv
	if getenv("AWS_ACCESS_KEY_ID") == "" {
		text, err := os.ReadFile(cmp.Or(getenv("AWS_SHARED_CREDENTIALS_FILE"), filepath.Join("/", getenv("HOME"), ".aws", "credentials")))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return credentials{}, fmt.Errorf("read the bucket's credentials: %w", err)
		}
		profile := section(string(text), cmp.Or(getenv("AWS_PROFILE"), "default"))
		lookup = func(key string) string { return profile[key] }
	}
	c := credentials{id: lookup("AWS_ACCESS_KEY_ID"), secret: lookup("AWS_SECRET_ACCESS_KEY"), token: lookup("AWS_SESSION_TOKEN")}
	if c.id == "" || c.secret == "" {
		return credentials{}, errors.New("there are no credentials for the bucket: " + whereKeysGo)
	}
	return c, nil
}

// section returns the values in one section of an INI file, by their keys in upper case.
func section(text, name string) map[string]string {
	values, inside := make(map[string]string), false
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		if heading, ok := strings.CutPrefix(strings.TrimSpace(line), "["); ok {
			heading, _, _ = strings.Cut(heading, "]")
			inside = strings.TrimSpace(heading) == name
		} else if key, value, ok := strings.Cut(line, "="); ok && inside {
			values[strings.ToUpper(strings.TrimSpace(key))] = strings.TrimSpace(value)
		}
	}
	return values
}
