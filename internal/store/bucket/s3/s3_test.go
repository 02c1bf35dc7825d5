package s3_test

import (
	"encoding/pem"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/store/bucket"
	"github.com/torpor-host/torpor/internal/store/bucket/buckettest"
	"github.com/torpor-host/torpor/internal/store/bucket/s3"
	"github.com/torpor-host/torpor/internal/store/bucket/s3/s3test"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func open(t *testing.T, address string, getenv func(string) string) *s3.Bucket {
	t.Helper()
	b, err := s3.Open(address, getenv)
	check.OK(t, err)
	return b
}

func create(t *testing.T, b bucket.Bucket, key string) (bucket.Version, error) {
	return b.Put(t.Context(), key, strings.NewReader("x"), 1, bucket.Unchanged(""))
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) || strings.Contains(err.Error(), "hunter2") ||
		errors.Is(err, bucket.ErrNotFound) || errors.Is(err, bucket.ErrChanged) {
		t.Errorf("got %v, want %q", err, text)
	}
}

func someKeys(key string) string {
	return map[string]string{"AWS_ACCESS_KEY_ID": "torpor", "AWS_SECRET_ACCESS_KEY": "hunter2"}[key]
}

func TestKeepsTheContract(t *testing.T) {
	s := s3test.New(t)
	buckettest.Run(t, open(t, strings.Replace(s.URL(), "?", "/some/prefix/?", 1), s.Getenv))
}

func TestEachFaultIsExplainedAndPasses(t *testing.T) {
	s := s3test.New(t)
	for fault, text := range map[s3test.Fault]string{
		s3test.Down: "cannot be reached", s3test.Full: "is full",
	} {
		b := open(t, s.URL(), s.Getenv)
		s.Set(fault)
		_, err := create(t, b, text)
		wantError(t, err, text)
		s.Set(s3test.Healthy)
		_, err = create(t, b, text)
		check.OK(t, err)
	}
	_, _, err := open(t, s.URL(), someKeys).Get(t.Context(), "a", 0)
	wantError(t, err, "does not accept the credentials")
	_, _, err = open(t, strings.Replace(s.URL(), "torpor", "other", 1), s.Getenv).Get(t.Context(), "a", 0)
	wantError(t, err, "no such bucket")

	b := open(t, s.URL(), s.Getenv)
	b.SetPatience(50 * time.Millisecond)
	s.Set(s3test.Slow)
	_, err = create(t, b, "slow")
	wantError(t, err, "has not responded")
}

func TestWriteWhoseReplyIsLostSucceeds(t *testing.T) {
	s := s3test.New(t)
	b := open(t, s.URL(), s.Getenv)
	accepted, err := b.Put(t.Context(), "taken", strings.NewReader("y"), 1, bucket.Unchanged(""))
	check.OK(t, err)
	s.Set(s3test.LostReply)
	got, err := create(t, b, "a")
	check.OK(t, err)
	if _, want, err := bucket.Read(t.Context(), b, "a", 1); got != want || got == accepted {
		t.Errorf("got version %s, want %s (%v)", got, want, err)
	}
	s.Set(s3test.LostReply)
	_, err = create(t, b, "taken")
	wantError(t, err, "was lost")
}

func TestStalledDownloadEnds(t *testing.T) {
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("ETag", "a")
		w.Header().Set("Content-Length", "2")
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}))
	defer s.Close()
	b := open(t, "s3://torpor?endpoint="+s.URL, someKeys)
	b.SetPatience(200 * time.Millisecond)
	_, _, err := bucket.Read(t.Context(), b, "a", 2)
	wantError(t, err, "has not responded")
}

func TestSettingsComeFromTheEnvironmentAndTheSharedFile(t *testing.T) {
	signed := make(chan string, 1)
	s := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		signed <- r.Header.Get("Authorization")
		http.NotFound(w, r)
	}))
	defer s.Close()
	authority, keys := filepath.Join(t.TempDir(), "ca"), filepath.Join(t.TempDir(), "keys")
	check.OK(t, os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw}), 0o600))
	check.OK(t, os.WriteFile(keys, []byte("[work]\r\naws_access_key_id = mine\r\naws_secret_access_key=hunter2\r\n[default]\naws_access_key_id=other"), 0o600))
	env := map[string]string{
		"AWS_ENDPOINT_URL": s.URL, "AWS_REGION": "north", "AWS_CA_BUNDLE": authority, "AWS_SHARED_CREDENTIALS_FILE": keys, "AWS_PROFILE": "work",
	}
	_, _, err := open(t, "s3://torpor", func(key string) string { return env[key] }).Get(t.Context(), "a", 0)
	wantError(t, err, "answers 404")
	if t.Failed() {
		return
	}
	if got := <-signed; !strings.Contains(got, "=mine/") || !strings.Contains(got, "/north/") {
		t.Errorf("signed as %s", got)
	}
}

func TestBadSettingsAreRefused(t *testing.T) {
	for address, text := range map[string]string{
		"s3://id:hunter2@torpor":                        "no credentials",
		"s3://torpor?endpoint=http://id:hunter2@a.test": "no credentials",
		"s3://torpor?secret=hunter2":                    `parameter "secret"`,
		"s3://torpor?endpoint=a.test":                   "https://HOST",
		"s3://torpor/a/../b":                            "clean path",
		"s3://":                                         "has the form",
		"gs://torpor":                                   "has the form",
	} {
		_, err := s3.Open(address, someKeys)
		wantError(t, err, text)
	}
	_, err := s3.Open("s3://torpor", func(key string) string { return map[string]string{"HOME": t.TempDir()}[key] })
	wantError(t, err, "no credentials for the bucket")
}
