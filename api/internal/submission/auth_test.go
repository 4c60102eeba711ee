package submission

import (
	"strings"
	"testing"
)

const mailFrom = "MAIL FROM:<shop@example.com>"

func distant(g *gateway) { g.peer = "10.1.2.3" }

func TestEveryFormOfLoginWorks(t *testing.T) {
	g := start(t)
	for _, dialogue := range [][]string{
		{plain("shop", "shop-key")},
		{plain(" SHOP", "shop-key\n")},
		{plain("apikey", "shop-key")},
		{"AUTH PLAIN", encode("shop\x00shop\x00shop-key")},
		{"auth login", encode("shop"), encode("shop-key")},
		{"AUTH LOGIN " + encode("apikey"), encode("shop-key")},
	} {
		c, last := g.dial(g.plain).greeted(), len(dialogue)-1
		for _, line := range dialogue[:last] {
			c.say(line, "334")
		}
		c.say(dialogue[last], "235 ")
		equal(t, "client", g.message(c.send(hello, "250 2.0.0 Ok: queued as msg_")).Client, "shop")
	}
}

func TestNobodySendsWithoutALoginThatMaySend(t *testing.T) {
	g := start(t)
	c := g.dial(g.plain).greeted()
	c.say(mailFrom, "530 5.7.0")
	c.say("RCPT TO:<ann@example.com>", "502 ")
	c.say("DATA", "502 ")
	c.say("AUTH CRAM-MD5", "504 ")
	c.say("AUTH PLAIN "+encode("shop-key"), "501 ")
	c.say(plain("audit", "audit-key"), "235 ")
	c.say(mailFrom, "550 5.7.1")
}

func TestThreeFailedLoginsEndTheConnection(t *testing.T) {
	g := start(t)
	c := g.dial(g.plain).greeted()
	c.say(plain("shop", ""), "535 5.7.8")
	c.say(plain("audit", "shop-key"), "535 5.7.8")
	c.say(plain("apikey", "wrong")+"\r\n"+plain("shop", "shop-key"), "535 5.7.8")
	c.hear("421 4.7.0 too many failed logins")
}

func TestPasswordsFromAfarNeedTLSUnlessAllowed(t *testing.T) {
	g := start(t, distant)
	c := g.dial(g.plain).greeted()
	equal(t, "AUTH is offered in the clear", strings.Contains(c.say("EHLO test", "250 "), "AUTH"), false)
	c.say(plain("shop", "shop-key"), "538 5.7.11")
	c.say(mailFrom, "530 5.7.0 start TLS")
	c.say("STARTTLS", "220 ")
	equal(t, "AUTH is offered in TLS", strings.Contains(c.shakeHands().say("EHLO test", "250 "), "AUTH PLAIN LOGIN"), true)
	c.say(plain("shop", "shop-key"), "235 ")
	c.send(hello, "250 ")

	c = g.dial(g.secure).shakeHands().greeted()
	c.say(plain("shop", "shop-key"), "235 ")
	c.send(hello, "250 ")

	g.reload(shop, "submission: {insecure_auth: true}")
	g.loggedIn().send(hello, "250 ")
}

func TestSTARTTLSForgetsALogin(t *testing.T) {
	c := start(t).loggedIn()
	c.say("STARTTLS", "220 ")
	c.shakeHands().say("EHLO test", "250 ")
	c.say(mailFrom, "530 ")
}

func TestTrustFollowsAReloadOnAnOpenConnection(t *testing.T) {
	g := start(t, distant)
	c := g.dial(g.plain).greeted()
	c.say(mailFrom, "530 ")
	g.reload(shop+", printer: {key: p}", "submission: {trusted: {10.1.0.0/16: printer}}")
	equal(t, "client", g.message(c.send(hello, "250 ")).Client, "printer")
	g.reload(shop, "submission: {trusted: {10.2.0.0/16: shop}}")
	c.say(mailFrom, "530 ")
}

func TestARemovedKeyStopsWorkingEvenInTheMiddleOfAMessage(t *testing.T) {
	g := start(t)
	c := g.loggedIn()
	c.address()
	c.say("DATA", "354 ")
	g.reload("shop: {key: new-key}", "")
	c.say(hello+".", "530 5.7.0 the key")
	c.say(mailFrom, "530 ")
	equal(t, "messages", g.stored(), 0)
}
