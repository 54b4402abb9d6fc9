package main

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// Verify reports whether the request is genuine.
func Verify(secret string, body []byte, h http.Header) bool {
	b64 := base64.StdEncoding
	key, err := b64.DecodeString(strings.TrimPrefix(secret, "whsec_"))
	stamp := h.Get("webhook-timestamp")
	seconds, _ := strconv.ParseInt(stamp, 10, 64)
	age := time.Since(time.Unix(seconds, 0)).Abs()
	if err != nil || len(key) == 0 || age > 5*time.Minute {
		return false
	}
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(h.Get("webhook-id") + "." + stamp + "."))
	mac.Write(body)
	want := []byte("v1," + b64.EncodeToString(mac.Sum(nil)))
	for _, got := range strings.Fields(h.Get("webhook-signature")) {
		if hmac.Equal([]byte(got), want) {
			return true
		}
	}
	return false
}
