package sandbox

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"maps"
	"net/http"
	"strconv"
	"time"
)

// resendSigningKey is the signing secret, less its prefix and its base64.
const resendSigningKey = "sandbox-not-a-real-signing-key"

type resendEvent struct {
	name string
	data object
}

// resendEvents is what follows email.sent, once for each recipient but naming none.
var resendEvents = map[fate][]resendEvent{
	delivers:    {{name: "email.delivered"}},
	bounces:     {{"email.bounced", object{"bounce": object{"type": "Permanent", "subType": "General", "message": saidNoSuchUser}}}},
	softBounces: {{"email.bounced", object{"bounce": object{"type": "Transient", "subType": "MailboxFull", "message": saidFull}}}},
	defers:      {{name: "email.delivery_delayed"}},
	complains:   {{name: "email.delivered"}, {name: "email.complained"}},
}

func newResendWebhook() (*webhook, error) {
	secret := "whsec_" + base64.StdEncoding.EncodeToString([]byte(resendSigningKey))
	return &webhook{credentialKey: "verification_key", credential: secret, posts: resendPosts}, nil
}

func resendPosts(stories []story) (posts []post) {
	for _, s := range stories {
		events := []resendEvent{{name: "email.sent"}}
		for _, address := range s.recipients {
			events = append(events, resendEvents[s.fates[address]]...)
		}
		for _, e := range events {
			data := object{"email_id": s.id, "message_id": s.headerID, "from": s.from, "to": s.recipients, "tags": s.metadata}
			maps.Copy(data, e.data)
			posts = append(posts, svixPost(marshal(object{"type": e.name, "created_at": s.at.Format(time.RFC3339Nano), "data": data})))
		}
	}
	return posts
}

func svixPost(body []byte) post {
	id, timestamp := "msg_"+rand.Text(), strconv.FormatInt(time.Now().Unix(), 10)
	mac := hmac.New(sha256.New, []byte(resendSigningKey))
	mac.Write(append([]byte(id+"."+timestamp+"."), body...))
	return post{
		body: body,
		header: map[string]string{
			"Content-Type": "application/json", "svix-id": id, "svix-timestamp": timestamp,
			"svix-signature": "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil)),
		},
		accepts: func(status int, _ []byte) bool { return status == http.StatusOK },
	}
}
