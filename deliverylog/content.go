package deliverylog

import (
	"context"
	"database/sql"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/mailover/mailover/email"
)

// contentVersion opens every stored content, so that the encoding can change.
//
// Version 1 is a run of parts, each after its length in four bytes: the
// contentHead as JSON, the text, the HTML, and each attachment's bytes. Bodies
// stay out of the JSON so that they are copied, never escaped or parsed.
const contentVersion = 1

// ErrCorrupt means that stored content cannot be decoded.
var ErrCorrupt = errors.New("the stored content is damaged")

// contentHead spells out the stored names, which must outlive any change to
// package email. Addresses and the subject are in the message's own rows.
type contentHead struct {
	MessageID   string           `json:"message_id"`
	Date        time.Time        `json:"date"`
	ReplyTo     [][2]string      `json:"reply_to,omitempty"` // name, email
	Headers     [][2]string      `json:"headers,omitempty"`  // name, value
	Attachments []attachmentHead `json:"attachments,omitempty"`
}

type attachmentHead struct {
	Filename    string `json:"filename"`
	ContentType string `json:"content_type"`
	ContentID   string `json:"content_id,omitempty"`
}

// stamp returns the mail with the Message-ID and Date that every attempt will carry.
func stamp(mail *email.Message, m *Message) *email.Message {
	stamped := *mail
	if stamped.MessageID == "" {
		stamped.MessageID = m.ID + mail.From.Email[strings.LastIndexByte(mail.From.Email, '@'):]
	}
	if stamped.Date.IsZero() {
		stamped.Date = m.ReadyAt.Truncate(time.Second)
	}
	return &stamped
}

// Content returns the mail itself, bodies and all.
func (l *Log) Content(ctx context.Context, m *Message) (*email.Message, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	var data []byte
	err := l.db.Reader.QueryRowContext(ctx, `SELECT content FROM contents WHERE message_id = ?`, m.ID).Scan(&data)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, ErrNotFound
	}
	if err != nil {
		return nil, fmt.Errorf("read content: %w", err)
	}
	return decodeContent(data, m)
}

func encodeContent(mail *email.Message) ([]byte, error) {
	head := contentHead{MessageID: mail.MessageID, Date: mail.Date}
	for _, a := range mail.ReplyTo {
		head.ReplyTo = append(head.ReplyTo, [2]string{a.Name, a.Email})
	}
	for _, h := range mail.Headers {
		head.Headers = append(head.Headers, [2]string{h.Name, h.Value})
	}
	size := 1 + 3*4 + len(mail.Text) + len(mail.HTML)
	for _, a := range mail.Attachments {
		head.Attachments = append(head.Attachments, attachmentHead{a.Filename, a.ContentType, a.ContentID})
		size += 4 + len(a.Content)
	}
	headJSON, err := json.Marshal(head)
	if err != nil {
		return nil, fmt.Errorf("encode content: %w", err)
	}

	data := append(make([]byte, 0, size+len(headJSON)), contentVersion)
	data = appendPart(appendPart(appendPart(data, headJSON), mail.Text), mail.HTML)
	for _, a := range mail.Attachments {
		data = appendPart(data, a.Content)
	}
	return data, nil
}

func appendPart[T string | []byte](data []byte, part T) []byte {
	return append(binary.BigEndian.AppendUint32(data, uint32(len(part))), part...)
}

func decodeContent(data []byte, m *Message) (*email.Message, error) {
	if len(data) == 0 || data[0] != contentVersion {
		return nil, ErrCorrupt
	}
	parts := splitParts(data[1:])
	var head contentHead
	if len(parts) < 3 || json.Unmarshal(parts[0], &head) != nil || len(parts) != 3+len(head.Attachments) {
		return nil, ErrCorrupt
	}

	mail := &email.Message{
		From: m.From, Subject: m.Subject, Text: string(parts[1]), HTML: string(parts[2]),
		MessageID: head.MessageID, Date: head.Date,
	}
	for _, r := range m.Recipients {
		switch r.Kind {
		case email.To:
			mail.To = append(mail.To, r.Address)
		case email.Cc:
			mail.Cc = append(mail.Cc, r.Address)
		case email.Bcc:
			mail.Bcc = append(mail.Bcc, r.Address)
		}
	}
	for _, a := range head.ReplyTo {
		mail.ReplyTo = append(mail.ReplyTo, email.Address{Name: a[0], Email: a[1]})
	}
	for _, h := range head.Headers {
		mail.Headers = append(mail.Headers, email.Header{Name: h[0], Value: h[1]})
	}
	for i, a := range head.Attachments {
		mail.Attachments = append(mail.Attachments,
			email.Attachment{Filename: a.Filename, ContentType: a.ContentType, ContentID: a.ContentID, Content: parts[3+i]})
	}
	return mail, nil
}

// splitParts returns nil if the lengths do not add up.
func splitParts(data []byte) [][]byte {
	var parts [][]byte
	for len(data) > 0 {
		if len(data) < 4 || int64(binary.BigEndian.Uint32(data)) > int64(len(data)-4) {
			return nil
		}
		end := 4 + int(binary.BigEndian.Uint32(data))
		parts, data = append(parts, data[4:end:end]), data[end:]
	}
	return parts
}
