package api

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"regexp"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/control/auth"
	"github.com/torpor-host/torpor/internal/server/control/pushes"
	"github.com/torpor-host/torpor/internal/store/git"
	"github.com/torpor-host/torpor/internal/sys/problem"
)

// The media types of git's smart HTTP protocol.
const (
	gitRefsType   = "application/x-git-receive-pack-advertisement"
	gitPushType   = "application/x-git-receive-pack-request"
	gitResultType = "application/x-git-receive-pack-result"
)

const (
	// stallTimeout is how long a push may send nothing. Git is silent while it compresses a large history.
	stallTimeout = 5 * time.Minute
	// drainTimeout is how long the rest of a refused push is still read. Git shows an answer only if it could finish sending.
	drainTimeout = 5 * time.Second
)

var (
	// shortGitPath matches what git asks for when its remote is the API's address followed by /APP.git.
	shortGitPath = regexp.MustCompile(`^/([^/]+?)(?:\.git)?/(info/refs|git-receive-pack|info/lfs/objects/batch)$`)
	gitPath      = regexp.MustCompile(`^/v1/apps/[^/]+/git/`)
)

// withLongGitPath returns a request of git's with the path that the routes have. It returns any other request as it is.
func withLongGitPath(r *http.Request) *http.Request {
	found := shortGitPath.FindStringSubmatch(r.URL.Path)
	if found == nil {
		return r
	}
	r = r.Clone(r.Context())
	r.URL.Path = "/v1/apps/" + found[1] + "/git/" + found[2]
	r.URL.RawPath = ""
	return r
}

func isFromGit(r *http.Request) bool { return gitPath.MatchString(r.URL.Path) }

// writeError answers a call with an error, in a form that the caller will show. Git shows only plain text.
func writeError(w http.ResponseWriter, r *http.Request, err error) {
	p := problem.Of(err)
	if !isFromGit(r) {
		p.Write(w)
		return
	}
	if p.Status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", `Basic realm="torpor"`)
		p.Detail = "give a token from `torpor token create` as the password, with any user name (" + p.Detail + ")"
	}
	http.Error(w, "torpor: "+human.Printable(p.Detail), p.Status)
}

func (s server) getGitRefs(out *reply, in *request) error {
	if in.query.Get("service") != "git-receive-pack" {
		return fault.Forbidden.Errorf("this address only takes pushes: fetch from where your repository is kept")
	}
	return s.control.Pushes.Advertise(in.Context(), in.app, &gitAnswer{reply: out, media: gitRefsType})
}

// postGitPush receives a push. Its deploys are calls of this API, made as the caller, so they are checked and recorded like any other.
func (s server) postGitPush(out *reply, in *request) error {
	if in.Header.Get("Content-Type") != gitPushType {
		return fault.Invalid.Errorf("a push has the type %s: make it with `git push`", gitPushType)
	}
	connection := http.NewResponseController(out.w)
	_ = connection.EnableFullDuplex() // HTTP/2 refuses, because it is full duplex already.
	body := steadyBody{in: in, connection: connection}
	answer := &gitAnswer{reply: out, media: gitResultType}
	err := s.control.Pushes.Receive(in.Context(), in.app, body, in.ContentLength, answer, pushes.Actions{
		Deploy: func(ctx context.Context, c pushes.Checkout, say io.Writer) error {
			return s.node.DeployPush(ctx, s.as(in.caller), c, say)
		},
		Remove: func(ctx context.Context, preview name.Instance) error {
			_, err := s.control.Instances.RemoveInstance(ctx, preview, false) // Whoever may push may remove the app's previews.
			if err == nil {
				s.control.Auth.Record(in.caller, auth.Change{Instance: preview, Action: auth.ActRemove, Detail: "removed the preview with its branch"})
			}
			return err
		},
	})
	if err == nil {
		_, _ = answer.Write(nil) // Before a large push, git sends an empty one, whose answer is only a header.
		return nil
	}
	// Git shows the text of a failed GET, but not of a failed POST. So the error goes in the answer.
	if git.Abort(answer, "torpor: "+human.Printable(err.Error())) == nil && in.Context().Err() == nil {
		_ = connection.SetReadDeadline(time.Now().Add(drainTimeout))
		_, _ = io.Copy(io.Discard, in.Body)
	}
	return nil
}

// steadyBody is a request's body, whose reads fail if the caller stalls.
type steadyBody struct {
	in         *request
	connection *http.ResponseController
}

func (b steadyBody) Read(p []byte) (int, error) {
	_ = b.connection.SetReadDeadline(time.Now().Add(stallTimeout)) // If the connection is closed, the read says so.
	// The end of the call interrupts reads with a deadline too, which the line above may have replaced.
	if err := context.Cause(b.in.Context()); err != nil {
		return 0, err
	}
	n, err := b.in.Body.Read(p)
	if errors.Is(err, io.EOF) { // The deploy that follows may take longer.
		_ = b.connection.SetReadDeadline(time.Time{})
	}
	return n, err
}

// lfsRefusal is an error as Git LFS reads it.
type lfsRefusal struct {
	Message string `json:"message"`
}

// postLFS answers Git LFS, which tries to upload its files before git pushes.
func (s server) postLFS(out *reply, _ *request) error {
	out.begin(http.StatusUnprocessableEntity, "application/vnd.git-lfs+json")
	return json.NewEncoder(out.w).Encode(lfsRefusal{
		Message: "torpor does not take files from Git LFS: use `torpor deploy` in a checkout, or name them in .torporignore and push with --no-verify",
	})
}

// gitAnswer sends git's output as it comes. The first write sends the header.
type gitAnswer struct {
	*reply
	media string
}

func (a *gitAnswer) Write(p []byte) (int, error) {
	if !a.opaque {
		a.opaque = true
		a.begin(http.StatusOK, a.media)
	}
	n, err := a.w.Write(p)
	return n, errors.Join(err, http.NewResponseController(a.w).Flush())
}
