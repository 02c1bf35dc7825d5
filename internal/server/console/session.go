package console

import (
	"net"
	"net/http"
	"strings"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/server/control/auth"
)

const (
	// secureCookie has a prefix that keeps any other host from setting it, including an app's.
	secureCookie = "__Host-torpor"
	maxSignIn    = 4 << 10
)

// plainCookie returns the cookie's name for plain HTTP. The name includes the
// port, because browsers share cookies among a host's ports.
func plainCookie(r *http.Request) string {
	_, port, _ := net.SplitHostPort(r.Host) // If the host has no port, the name has none.
	return "torpor" + port
}

func sessionOf(r *http.Request) string {
	for _, called := range []string{secureCookie, plainCookie(r)} {
		if cookie, err := r.Cookie(called); err == nil {
			return cookie.Value
		}
	}
	return ""
}

// setSession sets the session cookie in the answer to a form. The form's Origin
// header tells whether the browser used HTTPS.
func setSession(w http.ResponseWriter, r *http.Request, session string, seconds int) {
	cookie := &http.Cookie{Name: plainCookie(r), Value: session, Path: root, MaxAge: seconds, HttpOnly: true, SameSite: http.SameSiteLaxMode}
	if r.TLS != nil || strings.HasPrefix(r.Header.Get("Origin"), "https:") {
		cookie.Name = secureCookie
		cookie.Path = "/"
		cookie.Secure = true
	}
	http.SetCookie(w, cookie)
}

// signInForm is the page for somebody who has no session.
type signInForm struct{ Refusal string }

func showSignIn(w http.ResponseWriter, _ *http.Request) {
	show(w, http.StatusOK, drawing[signInForm]{Template: "sign-in", Title: "Sign in"})
}

func (c *Console) signIn(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, maxSignIn)
	secret := strings.TrimSpace(r.PostFormValue("secret"))
	session, err := c.sessions.BeginSession(r.Context(), secret)
	if secret == "" {
		err = fault.Unauthorized.Errorf("paste a token, or open a link from `torpor console`")
	}
	if err != nil {
		show(w, http.StatusUnauthorized, drawing[signInForm]{Template: "sign-in", Title: "Sign in", Data: signInForm{Refusal: err.Error()}})
		return
	}
	setSession(w, r, session, int(auth.SessionLife.Seconds()))
	http.Redirect(w, r, root+"/", http.StatusSeeOther)
}

func signOut(w http.ResponseWriter, r *http.Request) {
	setSession(w, r, "", -1)
	http.Redirect(w, r, root+"/sign-in", http.StatusSeeOther)
}
