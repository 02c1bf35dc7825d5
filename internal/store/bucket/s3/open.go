package s3

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"path"
	"strings"
	"time"

	"github.com/minio/minio-go/v7/pkg/s3utils"
)

const form = "s3://BUCKET/PREFIX?endpoint=URL&region=REGION"

// IsAddress reports whether text is meant as a server's address, even a malformed one, and not as a directory.
func IsAddress(text string) bool {
	return strings.HasPrefix(text, "s3:") || strings.Contains(text, "://")
}

// CheckAddress returns the error that [Open] would return for an address in any environment.
func CheckAddress(address string) error {
	_, err := newBucket(address, func(string) string { return "" })
	return err
}

// Open returns the bucket at s3://BUCKET/PREFIX?endpoint=URL&region=REGION. Everything after BUCKET
// is optional. Open makes no request, and its errors never quote the address.
func Open(address string, getenv func(string) string) (*Bucket, error) {
	b, err := newBucket(address, getenv)
	if err != nil {
		return nil, err
	}
	if b.keys, err = findCredentials(getenv); err != nil {
		return nil, err
	}
	if b.transport, err = newTransport(getenv("AWS_CA_BUNDLE")); err != nil {
		return nil, fmt.Errorf("read AWS_CA_BUNDLE: %w", err)
	}
	return b, nil
}

// newBucket returns a bucket that has its location, but no credentials or transport.
func newBucket(address string, getenv func(string) string) (*Bucket, error) {
	u, query, err := parse(address)
	if err != nil {
		return nil, err
	}
	b := &Bucket{
		name: "s3://" + path.Join(u.Host, u.Path), timeout: stallTimeout, probing: make(chan struct{}, 1),
		region: cmp.Or(query.Get("region"), getenv("AWS_REGION"), getenv("AWS_DEFAULT_REGION"), "us-east-1"),
	}
	if prefix := strings.Trim(u.Path, "/"); fs.ValidPath(prefix) && prefix != "." {
		b.prefix = prefix + "/"
	} else if prefix != "" {
		return nil, errors.New("the bucket's prefix is not a clean path: remove any `.`, `..` or `//` from it")
	}
	if b.base, err = locate(u.Host, b.region, cmp.Or(query.Get("endpoint"), getenv("AWS_ENDPOINT_URL_S3"), getenv("AWS_ENDPOINT_URL"))); err != nil {
		return nil, err
	}
	return b, nil
}

func parse(address string) (*url.URL, url.Values, error) {
	if strings.Contains(address, "@") {
		return nil, nil, errors.New("the bucket's URL must hold no credentials, nor any @: " + whereKeysGo)
	}
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "s3" || u.Fragment != "" || u.Port() != "" || u.Host == "" {
		return nil, nil, errors.New("a bucket is a directory, or has the form " + form)
	}
	if err := s3utils.CheckValidBucketName(u.Host); err != nil {
		return nil, nil, fmt.Errorf("S3 does not allow the bucket's name: %w. The URL has the form %s", err, form)
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, nil, errors.New("the bucket's URL has a malformed query: its form is " + form)
	}
	for key, values := range query {
		if key != "endpoint" && key != "region" || len(values) > 1 {
			return nil, nil, fmt.Errorf("the bucket's URL has the unknown or repeated parameter %q: its form is %s", key, form)
		}
	}
	return u, query, nil
}

// locate returns the base URL of a bucket's objects. With no endpoint, the bucket is on Amazon S3.
func locate(bucket, region, endpoint string) (url.URL, error) {
	if endpoint == "" {
		host := "s3." + region + ".amazonaws.com"
		if !strings.Contains(bucket, ".") { // Amazon's wildcard certificate covers only one label.
			return url.URL{Scheme: "https", Host: bucket + "." + host}, nil
		}
		endpoint = "https://" + host
	}
	u, err := url.Parse(endpoint)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || u.RawQuery != "" {
		return url.URL{}, errors.New("the bucket's endpoint must be like https://HOST or http://HOST:PORT, with no credentials")
	}
	return url.URL{Scheme: u.Scheme, Host: u.Host, Path: path.Join("/", u.Path, bucket)}, nil
}

func newTransport(authorities string) (*http.Transport, error) {
	t := &http.Transport{
		Proxy: http.ProxyFromEnvironment, DisableCompression: true, MaxIdleConnsPerHost: 32, IdleConnTimeout: 15 * time.Second,
		// A dial can outlive its request, so it needs its own timeout.
		DialContext: (&net.Dialer{Timeout: stallTimeout}).DialContext, TLSHandshakeTimeout: stallTimeout,
	}
	if authorities == "" {
		return t, nil
	}
	text, err := os.ReadFile(authorities)
	if err != nil {
		return nil, err
	}
	t.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
	if !t.TLSClientConfig.RootCAs.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s holds no PEM certificate", authorities)
	}
	return t, nil
}
