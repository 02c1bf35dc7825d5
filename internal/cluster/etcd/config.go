package etcd

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
)

const defaultPrefix = "torpor"

// Config says where etcd is, and how to authenticate.
type Config struct {
	// URL is etcd://HOST:PORT[,HOST:PORT...][/PREFIX]. With etcds://, or with CA or Cert, connections use TLS.
	URL string
	// CA, Cert and Key name PEM files. Without CA, the system's authorities are trusted.
	CA, Cert, Key string

	User         string
	PasswordFile string
}

// These errors do not quote the URL, which may contain a password.
var (
	errURL      = errors.New("--catalog is not of the form etcd://HOST:PORT[,HOST:PORT...][/PREFIX]")
	errUserInfo = errors.New("--catalog must hold no user or password, which `ps` would show: use --catalog-user and --catalog-password-file")
)

// parse checks the settings, and reads the files that they name. The prefix
// that it returns begins and ends with a slash.
func (c Config) parse() (cfg clientv3.Config, prefix string, err error) {
	scheme, rest, _ := strings.Cut(c.URL, "://")
	hosts, prefix, _ := strings.Cut(rest, "/")
	switch {
	case strings.Contains(c.URL, "@"):
		return cfg, "", errUserInfo
	case scheme != "etcd" && scheme != "etcds", strings.ContainsAny(rest, "?# "):
		return cfg, "", errURL
	}
	cfg.Endpoints = strings.Split(hosts, ",")
	for _, endpoint := range cfg.Endpoints {
		host, port, _ := net.SplitHostPort(endpoint) // An error leaves both empty.
		if _, err := strconv.ParseUint(port, 10, 16); err != nil || host == "" {
			return cfg, "", errURL
		}
	}
	if scheme == "etcds" || c.CA+c.Cert+c.Key != "" {
		if cfg.TLS, err = c.tls(); err != nil {
			return cfg, "", err
		}
	}
	cfg.Username = c.User
	cfg.Password, err = c.password()
	return cfg, "/" + cmp.Or(strings.Trim(prefix, "/"), defaultPrefix) + "/", err
}

func (c Config) tls() (*tls.Config, error) {
	cfg := &tls.Config{MinVersion: tls.VersionTLS12}
	if c.CA != "" {
		pem, err := os.ReadFile(c.CA)
		if err != nil {
			return nil, fmt.Errorf("--catalog-ca: %w", err)
		}
		cfg.RootCAs = x509.NewCertPool()
		if !cfg.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("--catalog-ca: %s holds no PEM certificate", c.CA)
		}
	}
	if (c.Cert == "") != (c.Key == "") {
		return nil, errors.New("--catalog-cert and --catalog-key go together: give both")
	}
	if c.Cert == "" {
		return cfg, nil
	}
	// The files are read for each connection, so that they can be renewed.
	cfg.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(c.Cert, c.Key)
		if err != nil {
			return nil, fmt.Errorf("--catalog-cert and --catalog-key: %w", err)
		}
		return &pair, nil
	}
	_, err := cfg.GetClientCertificate(nil)
	return cfg, err
}

func (c Config) password() (string, error) {
	if (c.User == "") != (c.PasswordFile == "") {
		return "", errors.New("--catalog-user and --catalog-password-file go together: give both")
	}
	if c.User == "" {
		return "", nil
	}
	text, err := os.ReadFile(c.PasswordFile)
	if err != nil { // The error leaves out the file's name, in case the user gave the password itself.
		return "", fmt.Errorf("read --catalog-password-file: %w", errors.Unwrap(err))
	}
	password := strings.TrimRight(string(text), "\r\n")
	if password == "" {
		return "", fmt.Errorf("--catalog-password-file: %s is empty", c.PasswordFile)
	}
	return password, nil
}
