package docker

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/moby/api/types/registry"
)

// hubKey is what Docker's configuration calls docker.io.
const hubKey = "https://index.docker.io/v1/"

// userConfig is the part of Docker's config.json that `docker login` writes.
type userConfig struct {
	Auths       map[string]registry.AuthConfig `json:"auths"`
	CredsStore  string                         `json:"credsStore"`
	CredHelpers map[string]string              `json:"credHelpers"`
}

func readUserConfig() (config userConfig, _ error) {
	home, _ := os.UserHomeDir() // A user with no home has no configuration.
	path := filepath.Join(cmp.Or(os.Getenv("DOCKER_CONFIG"), filepath.Join("/", home, ".docker")), "config.json")
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(text) == 0 {
		return config, nil
	}
	if err == nil {
		err = json.Unmarshal(text, &config)
	}
	if err != nil {
		return config, fmt.Errorf("read %s: %w", path, err)
	}
	return config, nil
}

// login returns the credentials for a registry, which may be none.
func (c userConfig) login(ctx context.Context, server string) (registry.AuthConfig, error) {
	if server == "docker.io" {
		server = hubKey
	}
	if helper := cmp.Or(c.CredHelpers[server], c.CredsStore); helper != "" {
		return askHelper(ctx, helper, server)
	}
	login := cmp.Or(c.Auths[server], c.Auths["https://"+server], c.Auths["http://"+server])
	pair, err := base64.StdEncoding.DecodeString(login.Auth)
	if err != nil {
		return login, fmt.Errorf("the login to %s is damaged: run `docker login` again", server)
	}
	if user, password, ok := strings.Cut(string(pair), ":"); ok {
		login.Username = user
		login.Password = password
		login.Auth = ""
	}
	login.ServerAddress = server
	return login, nil
}

// logins returns the credentials for every registry that has some, since a build may pull from any of them.
func (c userConfig) logins(ctx context.Context) map[string]registry.AuthConfig {
	all := make(map[string]registry.AuthConfig)
	for _, server := range slices.AppendSeq(slices.Collect(maps.Keys(c.Auths)), maps.Keys(c.CredHelpers)) {
		if login, err := c.login(ctx, server); err == nil {
			all[server] = login
		}
	}
	return all
}

func askHelper(ctx context.Context, helper, server string) (registry.AuthConfig, error) {
	ctx, cancel := context.WithTimeout(ctx, slowCall)
	defer cancel()
	cmd := exec.CommandContext(ctx, "docker-credential-"+helper, "get")
	cmd.Stdin = strings.NewReader(server)
	var answer struct{ Username, Secret string }
	text, err := cmd.Output()
	if err == nil {
		err = json.Unmarshal(text, &answer)
	}
	switch {
	case err != nil && strings.Contains(string(text), "credentials not found"):
		return registry.AuthConfig{}, nil
	case err != nil:
		return registry.AuthConfig{}, fmt.Errorf("ask %s for a login: %w", cmd.Args[0], err)
	case answer.Username == "<token>":
		return registry.AuthConfig{ServerAddress: server, IdentityToken: answer.Secret}, nil
	}
	return registry.AuthConfig{ServerAddress: server, Username: answer.Username, Password: answer.Secret}, nil
}
