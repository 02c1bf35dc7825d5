package docker

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/moby/buildkit/session/auth"
	"github.com/moby/moby/api/types/registry"
	"google.golang.org/grpc"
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

// loginServer gives BuildKit the login for each registry that a build pulls from.
type loginServer struct {
	auth.UnimplementedAuthServer // Without the other methods, the engine fetches its tokens itself.
	config                       userConfig
}

// Register implements BuildKit's session.Attachable.
func (s *loginServer) Register(server *grpc.Server) { auth.RegisterAuthServer(server, s) }

// Credentials implements [auth.AuthServer].
func (s *loginServer) Credentials(ctx context.Context, request *auth.CredentialsRequest) (*auth.CredentialsResponse, error) {
	server := request.Host
	if server == "registry-1.docker.io" {
		server = "docker.io"
	}
	login, err := s.config.login(ctx, server)
	if login.IdentityToken != "" {
		return &auth.CredentialsResponse{Secret: login.IdentityToken}, err
	}
	return &auth.CredentialsResponse{Username: login.Username, Secret: login.Password}, err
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
