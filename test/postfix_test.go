package test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/mailover/mailover/internal/sandbox"
)

// This Postfix looks up no name, holds all that it takes, and has neither a queue
// manager nor a delivery agent. So no mail can leave it.
const (
	postfixMain = `compatibility_level = 3.6
queue_directory = %[1]s/queue
data_directory = %[1]s/data
maillog_file = %[1]s/log
maillog_file_prefixes = %[1]s
myhostname = postfix.test
mydestination =
alias_maps =
inet_interfaces = 127.0.0.1
inet_protocols = ipv4
mynetworks = 127.0.0.1/32
smtp_dns_support_level = disabled
smtpd_peername_lookup = no
in_flow_delay = 0
smtpd_tls_security_level = encrypt
smtpd_tls_cert_file = %[1]s/cert.pem
smtpd_tls_key_file = %[1]s/key.pem
smtpd_recipient_restrictions = check_recipient_access inline:{{gone@example.com = 550 5.1.1 No such user}}
smtpd_data_restrictions = check_client_access static:HOLD
`
	postfixMaster = `%s inet n - n - - smtpd
cleanup unix n - n - 0 cleanup
rewrite unix - - n - - trivial-rewrite
proxymap unix - - n - - proxymap
tlsmgr unix - - n 1000? 1 tlsmgr
postlog unix-dgram n - n - 1 postlogd
`
)

// startPostfix runs a private instance, and returns its folder and address.
func startPostfix(t *testing.T) (s *shell, address string) {
	t.Helper()
	need(t, "postfix", "postconf", "postcat")
	if os.Geteuid() != 0 {
		t.Skip("only root can start Postfix")
	}
	s = newShell(t)
	// Its daemons give up root, and must still reach their folders.
	must(t, os.Chmod(filepath.Dir(s.dir), 0o755))
	must(t, os.Chmod(s.dir, 0o755))
	must(t, os.Mkdir(s.path("queue"), 0o755))
	free, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	address = free.Addr().String()
	cert, key := selfSigned(t)
	s.write("cert.pem", cert)
	s.write("key.pem", key)
	s.write("main.cf", fmt.Sprintf(postfixMain, s.dir))
	s.write("master.cf", fmt.Sprintf(postfixMaster, address))
	must(t, os.Chmod(s.path("main.cf"), 0o644))
	s.spawn("", "postfix", "-c", s.dir, "check").exits(0) // It makes the queue's folders.
	daemons := s.spawn("", "postconf", "-c", s.dir, "-h", "daemon_directory").exits(0).stdout.String()

	must(t, free.Close())
	master := s.spawn("", filepath.Join(strings.TrimSpace(daemons), "master"), "-c", s.dir)
	t.Cleanup(func() {
		_ = master.cmd.Process.Signal(syscall.SIGTERM) // It passes this on to its daemons.
		<-master.exited
		if log, _ := os.ReadFile(s.path("log")); t.Failed() {
			t.Logf("Postfix wrote:\n%s", log)
		}
	})
	eventually(t, "Postfix has started", func() bool {
		log, _ := os.ReadFile(s.path("log"))
		return strings.Contains(string(log), "daemon started") || !master.running()
	})
	return s, address
}

func TestPostfixTakesOurMail(t *testing.T) {
	t.Parallel()
	postfix, address := startPostfix(t)
	held := func(id string) string {
		return postfix.spawn("", "postcat", "-c", postfix.dir, "-ehb", postfix.path("queue/hold/"+id)).exits(0).stdout.String()
	}
	g := newGateway(t, "sendgrid")
	g.priority, g.settings = []string{"sendgrid", "postfix"}, takesSMTP
	g.write("mailover.yaml", g.config()+relayTo("postfix", address, "ca_file: "+postfix.path("cert.pem")))
	g.fault("sendgrid", sandbox.Down)
	g.serve()

	m := g.deliver(mailTo("Your order"))
	equal(t, "mail from JSON", story(m), "sent: sendgrid unavailable, postfix accepted")
	contains(t, held(m.Attempts[1].ProviderMessageID), "recipient: ann@example.com", "with ESMTPS", "Subject: Your order", "Hello.")

	must(t, g.sendSMTP(letter+"Grüße\r\n.\r\n.dot\r\n", "ann@example.com", "gone@example.com", "audit@example.com"))
	m = g.newest()
	equal(t, "mail from SMTP", m.Status, "partial")
	equal(t, "the recipient whom Postfix refused", m.Recipients[1].Email+" "+m.Recipients[1].Status, "gone@example.com rejected")
	contains(t, held(m.Attempts[len(m.Attempts)-1].ProviderMessageID), "sender: shop@example.com",
		"recipient: ann@example.com", "recipient: audit@example.com", "Received: by mailover", "\n\nDear Ann\nGrüße\n.\n.dot\n")
}
