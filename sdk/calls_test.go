package sdk

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"
)

type object = map[string]any

const idle = `{"purpose":"idle","ttlMs":240000}`

// sign returns the node's assertion for a method, with changes to its header
// and its claims.
func (r *rig) sign(method string, headerChanges, claimChanges object) string {
	header := object{"alg": "EdDSA", "typ": "torpor-control+jwt"}
	for kid := range r.app.verifier.keys {
		header["kid"] = kid
	}
	now := time.Now().Unix()
	c := object{
		"v": 1, "iss": "torpor", "aud": "torpor-control/v1", "sub": "blog",
		"action": actions[method], "requestId": rand.Text(), "iat": now, "exp": now + 300,
	}
	maps.Copy(header, headerChanges)
	maps.Copy(c, claimChanges)
	encode := func(o object) string {
		data, err := json.Marshal(o)
		equal(r.t, "Marshal", err, nil)
		return base64.RawURLEncoding.EncodeToString(data)
	}
	signed := encode(header) + "." + encode(c)
	return signed + "." + base64.RawURLEncoding.EncodeToString(ed25519.Sign(r.node.Key, []byte(signed)))
}

func (r *rig) send(method, query, body, assertion string) *httptest.ResponseRecorder {
	w, req := httptest.NewRecorder(), httptest.NewRequest(method, r.app.path+query, strings.NewReader(body))
	req.Header.Set("Torpor-Control", assertion)
	r.handler.ServeHTTP(w, req)
	return w
}

func (r *rig) call(method, query, body string) *httptest.ResponseRecorder {
	return r.send(method, query, body, r.sign(method, nil, nil))
}

func TestWrongAssertionTakesNoDrain(t *testing.T) {
	onFakeTime(t, func(t *testing.T, r *rig) {
		wrong := []string{"", "..", "a.b.c", "Bearer " + r.sign("POST", nil, nil), r.sign("GET", nil, nil)}
		for _, header := range []object{{"alg": "none"}, {"typ": "JWT"}, {"kid": "other"}} {
			wrong = append(wrong, r.sign("POST", header, nil))
		}
		now := epoch.Unix()
		for _, c := range []object{
			{"v": 2}, {"iss": "other"}, {"aud": "other"}, {"aud": []string{"torpor-control/v1"}}, {"sub": "shop"},
			{"requestId": ""}, {"requestId": strings.Repeat("x", maxAssertion)},
			{"iat": now - 60, "exp": now}, {"exp": now + 301}, {"iat": now + 31}, {"iat": nil}, {"exp": nil},
		} {
			wrong = append(wrong, r.sign("POST", nil, c))
		}
		_, r.node.Key, _ = ed25519.GenerateKey(nil)
		wrong = append(wrong, r.sign("POST", nil, nil))
		for _, assertion := range wrong {
			equal(t, assertion, r.send("POST", "", idle, assertion).Code, http.StatusUnauthorized)
		}
		equal(t, "visit", r.visit(), http.StatusOK)
	})
}

func TestAssertionIsGoodOnce(t *testing.T) {
	onFakeTime(t, func(t *testing.T, r *rig) {
		assertion := r.sign("GET", nil, nil)
		equal(t, "first use", r.send("GET", "", "", assertion).Code, http.StatusOK)
		time.Sleep(299 * time.Second)
		equal(t, "second use", r.send("GET", "", "", assertion).Code, http.StatusUnauthorized)
	})
}

func TestFullMemoryOfAssertionsRefusesUntilTheyExpire(t *testing.T) {
	onFakeTime(t, func(t *testing.T, r *rig) {
		for i := range maxRemembered {
			r.app.verifier.used[strconv.Itoa(i)] = epoch.Unix() + 60
		}
		equal(t, "when full", r.call("GET", "", "").Code, http.StatusUnauthorized)
		time.Sleep(2 * time.Minute)
		equal(t, "later", r.call("GET", "", "").Code, http.StatusOK)
	})
}

func TestDrainHasOneOwnerAndABoundedLife(t *testing.T) {
	onFakeTime(t, func(t *testing.T, r *rig) {
		for _, body := range []string{"", `{"ttlMs":5000}`, `{"purpose":"idle","ttlMs":4999}`, `{"purpose":"idle","ttlMs":300001}`} {
			equal(t, body, r.call("POST", "", body).Code, http.StatusBadRequest)
		}
		equal(t, "PUT", r.call("PUT", "", idle).Code, http.StatusMethodNotAllowed)
		equal(t, "take", r.call("POST", "", idle).Code, http.StatusOK)
		owner := r.app.admission.load().drain.owner
		equal(t, "renew", r.call("POST", "", idle).Code, http.StatusConflict)
		equal(t, "another's release", r.call("DELETE", "?ownerId=other", "").Code, http.StatusConflict)
		r.call("GET", "?idleSleepSafety=1&ownerId=other", "")
		failed(t, r.refusal, "holds no drain")
		time.Sleep(4 * time.Minute)
		equal(t, "late release", r.call("DELETE", "?ownerId="+owner, "").Code, http.StatusConflict)
	})
}

func TestQueryAloneGrantsNoCatalog(t *testing.T) {
	onFakeTime(t, func(t *testing.T, r *rig) {
		d := r.app.admission.take(4 * time.Minute)
		var got status
		w := r.call("GET", "?idleSleepSafety=1&scheduledWake=domain-deadlines-v1&ownerId="+d.owner, "")
		equal(t, "Unmarshal", json.Unmarshal(w.Body.Bytes(), &got), nil)
		equal(t, "answer", got.Safety, safety{Version: 1, BackgroundWork: "present"})
	}, rows(waiting(time.Hour)))
}

func TestUnusableSetupIsReported(t *testing.T) {
	for _, jwks := range []string{"{", `{"keys":[]}`, `{"keys":[{"kty":"OKP","crv":"Ed25519","kid":"k","x":"AAAA"}]}`} {
		_, err := newVerifier("blog", jwks)
		failed(t, err, "TORPOR_JWKS")
	}
	_, err := NewHandshake(HandshakeConfig[int]{Sources: []Source[int]{{Name: "jobs"}}})
	failed(t, err, "needs a Name and a Read")
	_, err = NewHandshake(HandshakeConfig[int]{Path: "drain"})
	failed(t, err, "slash")
}
