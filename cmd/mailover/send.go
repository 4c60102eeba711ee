package main

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/net/http/httpguts"

	"github.com/mailover/mailover/deliverylog"
	"github.com/mailover/mailover/internal/client"
	"github.com/mailover/mailover/internal/wire"
)

const (
	defaultWait = "30s"
	// pollEvery paces a wait that is longer than the gateway will hold a reply.
	pollEvery = 500 * time.Millisecond
)

func (p *process) sendCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "send [FILE]",
		Short: "Send a message",
		Long: `Send a message, given in flags or as a JSON file like the body of
POST /v1/messages. The file - is standard input.

The command returns once the gateway has stored the message. With --wait it stays
for the result, and exits 0 only if every recipient's mail was sent.`,
		Example: `  mailover send --from shop@example.com --to ann@example.com --subject Hello --text 'It works.' --wait
  mailover send receipt.json --idempotency-key order-42`,
		Args: takes(0, 1),
	}
	draft := newDraft(cmd)
	flags := cmd.Flags()
	key := flags.String("idempotency-key", "", "a `key` that makes the command safe to repeat")
	wait := flags.String("wait", "", "wait for the message to end, for this `duration` at most")
	flags.Lookup("wait").NoOptDefVal = defaultWait

	return p.remoteCommand(cmd, func(ctx context.Context, r *remote, args []string) (err error) {
		s := client.Submission{IdempotencyKey: strings.TrimSpace(*key)}
		if !httpguts.ValidHeaderFieldValue(s.IdempotencyKey) {
			return usagef("--idempotency-key may not hold a line break or another control character")
		}
		if s.Wait, err = parseWait(*wait, args); err != nil {
			return err
		}
		if len(args) == 0 {
			s.Body, err = draft.encode()
		} else {
			s.Body, err = draft.fromFile(args[0], r.stdin)
		}
		if err != nil {
			return err
		}
		return r.send(ctx, s)
	})
}

func parseWait(text string, args []string) (time.Duration, error) {
	if text == "" {
		return 0, nil
	}
	// The flag's value is optional, so one after a space arrives as an argument.
	for _, arg := range args {
		if _, ok := parseSeconds(arg); ok {
			return 0, usagef("write --wait=%s, with an equals sign", arg)
		}
	}
	wait, ok := parseSeconds(text)
	if !ok {
		return 0, usagef("--wait: %q is not a duration; write it like --wait=90s", text)
	}
	return wait, nil
}

// parseSeconds also takes a number with no unit, as Prefer: wait does.
func parseSeconds(text string) (time.Duration, bool) {
	if _, err := strconv.Atoi(text); err == nil {
		text += "s"
	}
	return parseDuration(text)
}

func (r *remote) send(ctx context.Context, s client.Submission) error {
	deadline := time.Now().Add(s.Wait)
	m, replayed, err := r.gateway.Submit(ctx, s)
	if silence, ok := errors.AsType[*client.NoReplyError](err); ok && silence.Connected && s.IdempotencyKey == "" {
		r.hint("If the gateway got the message, sending it again makes a second copy; --idempotency-key prevents that.")
	}
	if err != nil {
		return err
	}
	if replayed {
		r.hint("This key has already been used for this message, so nothing new was queued.")
	}

	m, waitErr := r.await(ctx, m, deadline)
	if err := r.printStatus(m); err != nil {
		return err
	}
	switch status := deliverylog.Status(m.Status); {
	case waitErr != nil:
		return exitf(exitPending, "%s is stored, but the wait for it broke off: %s", m.ID, waitErr.Error())
	case status.Ended() && status != deliverylog.Sent:
		return exitf(exitNotSent, "the message ended %s; `mailover messages show %s` says why", m.Status, m.ID)
	case !status.Ended() && s.Wait > 0:
		return exitf(exitPending, "the message is stored but not yet sent; follow it with `mailover messages show %s`", m.ID)
	}
	return nil
}

// await returns the last that was seen of m, once it ends or the deadline passes.
func (r *remote) await(ctx context.Context, m *wire.Message, deadline time.Time) (*wire.Message, error) {
	for !deliverylog.Status(m.Status).Ended() && time.Now().Before(deadline) {
		time.Sleep(min(pollEvery, time.Until(deadline)))
		latest, err := r.gateway.Message(ctx, m.ID)
		if err != nil {
			return m, err
		}
		m = latest
	}
	return m, nil
}
