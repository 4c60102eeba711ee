package eventread

import (
	"testing"

	"github.com/mailover/mailover/providers"
)

func TestOnlyADeadAddressIsBlamedForABounce(t *testing.T) {
	const address, quota, policy = providers.CauseAddress, providers.CauseQuota, providers.CausePolicy
	for _, c := range []struct {
		code, reply string
		want        providers.Cause
	}{
		{"", "", address},
		{"5.1.1", "550 5.1.1 The email account that you tried to reach does not exist", address},
		{"5.0.0", "500 unknown recipient", address},
		{"", "550 5.5.0 Requested action not taken: mailbox unavailable", address},
		{"", "550 5.1.10 RESOLVER.ADR.RecipientNotFound", address},
		{"", "550 <spam.quota@example.com>: no such user, see https://example.com/policy", address},
		{"", "550 no such user (host 5.7.1.20, 14.2.2.9)", address},
		{"", "550 5.1.1 <ann@example.com>: Recipient address rejected: User unknown in relay recipient table", address},
		{"", "550 Unable to relay", policy},
		{"", "554 Relay access denied", policy},
		{"5.2.2", "", quota},
		{"5.0.0", "552-5.2.2 No room", quota},
		{"", "452 4.2.2 No room", quota},
		{"", "550 Mailbox is full", quota},
		{"5.7.1", "", policy},
		{"5.0.0", "Refused (#5.7.26).", policy},
		{"5.1.8", "", policy},
		{"5.3.4", "", policy},
		{"5.4.7", "", policy},
		{"4.1.1", "", policy},
		{"", "421 Not now", policy},
		{"552", "", policy},
		{"552", "552 1 Requested mail action aborted, mailbox not found", address},
		{"", "smtp; 552 No such user", address},
		{"552", "552 Requested mail action aborted", policy},
		{"", "552 5.7.0 Mailbox not found", policy},
		{"", "450 Mailbox not found", policy},
		{"", "554 Your IP is on a blocklist", policy},
		{"", "550 Rejected as SPAM", policy},
		{"5.2.1", "The user is receiving mail at a rate that prevents delivery", policy},
	} {
		if got := BounceCause(true, c.code, c.reply); got != c.want {
			t.Errorf("%q, %q: got %s, want %s", c.code, c.reply, got, c.want)
		}
		if BounceCause(false, c.code, c.reply) == address {
			t.Errorf("%q, %q blames the address for a soft bounce", c.code, c.reply)
		}
	}
}
