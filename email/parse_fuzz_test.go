package email_test

import (
	"bytes"
	"math/rand/v2"
	"net/mail"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/mailover/mailover/email"
)

func FuzzParsedMailIsSafeToSendAndToConvert(f *testing.F) {
	for _, seed := range []string{
		"", "Hi", shopToAnn + fileParts, "From: root (Cron \xe9)\nBcc: a@b\nSubject: =?x?q?a?=\n\n\xff\x00",
		"To: a, b <c@d>\nList-Id: é <a>\nContent-Type: message/rfc822\n\n" + fileParts,
		"Content-Type: text/plain; charset=shift_jis; name*=utf-8''%0A\nContent-ID: <a,b>\nContent-Transfer-Encoding: quoted-printable\n\n=8=\n",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(checkAnyInput)
}

func TestJumbledMailIsSafeToSendAndToConvert(t *testing.T) {
	pieces := []string{
		"\nFrom: ", "\nTo: ", "\nCc:", "\nBcc: ", "\nSubject: ", "\nReply-To: ", "\nSender: ", "\nDate: ", "\nMessage-ID: ", "\nList-Id: ",
		"\nReferences: ", "\nX-A: ", "\nX-SMTPAPI: ", "\nContent-ID: ", "\nContent-Type: ", "\nContent-Type: multipart/mixed; boundary=b\n\n--b",
		"\nContent-Type: message/rfc822\n", "\nContent-Type: text/html; charset=utf-16", "\nContent-Disposition: attachment; filename=",
		"\nContent-Transfer-Encoding: base64\n", "\nContent-Transfer-Encoding: quoted-printable\n", "\n--b", "\n--b--", "\n", "\n\n", "\r", " ",
		"ann@example.com", "zoë@example.com", "<", ">", "(", ")", `"`, ",", ";", ":", "=", "é", "\xff", "\x00", "text", "=?utf-8?q?=0D=0ABcc:_a?=",
		strings.Repeat("x", 1000),
	}
	random := rand.New(rand.NewPCG(4, 4))
	for range 3000 {
		var text []byte
		for range 1 + random.IntN(25) {
			text = append(text, pieces[random.IntN(len(pieces))]...)
		}
		checkAnyInput(t, bytes.TrimPrefix(text, []byte("\n")))
	}
}

func checkAnyInput(t *testing.T, data []byte) {
	m, faults := email.Parse(data, toAnn, fallback)
	if len(faults) > 0 {
		return
	}
	equal(t, "recipients", len(m.Recipients()), 1)
	equal(t, "faults", m.Normalize(), nil)
	if size := m.Shape().Size; size < int64(len(m.MIME())) {
		t.Errorf("the size %d is too low", size)
	}
	sevenBit, _ := m.MIMEFor(false)
	checkReadable(t, m.MIME())
	checkReadable(t, sevenBit)

	fields, _, err := m.Convert()
	if err != nil {
		return
	}
	if !utf8.ValidString(fields.Subject + fields.Text + fields.HTML) {
		t.Errorf("the text is not UTF-8: %+v", fields)
	}
	checkReadable(t, fields.MIME())
}

func checkReadable(t *testing.T, data []byte) {
	t.Helper()
	read, err := mail.ReadMessage(bytes.NewReader(data))
	if err != nil || len(read.Header["From"])+len(read.Header["From "]) > 1 || read.Header["Bcc"] != nil || read.Header["Resent-Bcc"] != nil {
		t.Fatalf("%q reads back as %v, %v", data, read, err)
	}
	if bytes.ContainsAny(bytes.ReplaceAll(data, []byte("\r\n"), nil), "\r\n") || !bytes.HasSuffix(data, []byte("\r\n")) {
		t.Fatalf("a line of %q does not end in CRLF", data)
	}
}
