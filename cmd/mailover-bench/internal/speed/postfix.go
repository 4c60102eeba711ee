package speed

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// deliveries is how many each relay may make at once.
const deliveries = 20

// This Postfix looks up no name, and hands all mail to the sink.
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
relayhost = [127.0.0.1]:%[2]s
smtp_dns_support_level = disabled
smtpd_peername_lookup = no
in_flow_delay = 0
initial_destination_concurrency = %[3]d
default_destination_concurrency_limit = %[3]d
smtp_connection_cache_destinations = static:all
`
	postfixMaster = `%s inet n - n - - smtpd
cleanup unix n - n - 0 cleanup
qmgr unix n - n 300 1 qmgr
rewrite unix - - n - - trivial-rewrite
bounce unix - - n - 0 bounce
defer unix - - n - 0 bounce
trace unix - - n - 0 bounce
proxymap unix - - n - - proxymap
smtp unix - - n - - smtp
error unix - - n - - error
retry unix - - n - - error
scache unix - - n - 1 scache
postlog unix-dgram n - n - 1 postlogd
`
)

// postfixRun passes n messages through a private Postfix.
func (b *bench) postfixRun(ctx context.Context, n int) (run, error) {
	if os.Geteuid() != 0 {
		return run{}, errors.New("only root can start Postfix; --no-postfix leaves it out")
	}
	// Its daemons give up root, and could not enter the scratch folder.
	dir, err := os.MkdirTemp("", "mailover-bench-postfix-")
	if err != nil {
		return run{}, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	var r run
	err = b.withSMTPSink(ctx, n, func(sinkAddress string, expected *arrivals) error {
		address, err := freeAddress()
		if err != nil {
			return err
		}
		master, err := startPostfix(ctx, dir, address, sinkAddress)
		if err != nil {
			return err
		}
		if err = master.awaitPort(ctx, address); err == nil {
			r, err = measure(ctx, master.familyUsage, expected, func() error { return smtpSource(ctx, address, n) })
		}
		return cmp.Or(master.stop(), err) // it passes the signal on to its daemons
	})
	return r, err
}

func startPostfix(ctx context.Context, dir, address, sinkAddress string) (*process, error) {
	_, sinkPort, _ := net.SplitHostPort(sinkAddress)
	// Postfix waits for a main.cf that is less than a second old to settle.
	settled := time.Now().Add(-time.Minute)
	err := errors.Join(
		os.Chmod(dir, 0o755),
		os.Mkdir(filepath.Join(dir, "queue"), 0o755),
		os.WriteFile(filepath.Join(dir, "main.cf"), fmt.Appendf(nil, postfixMain, dir, sinkPort, deliveries), 0o644),
		os.WriteFile(filepath.Join(dir, "master.cf"), fmt.Appendf(nil, postfixMaster, address), 0o644),
		os.Chtimes(filepath.Join(dir, "main.cf"), settled, settled),
	)
	if err != nil {
		return nil, err
	}
	if _, err := output(ctx, "postfix", "-c", dir, "check"); err != nil { // it makes the queue's folders
		return nil, err
	}
	daemons, err := output(ctx, "postconf", "-c", dir, "-h", "daemon_directory")
	if err != nil {
		return nil, err
	}
	return startProcess(filepath.Join(dir, "output"), filepath.Join(strings.TrimSpace(daemons), "master"), "-c", dir)
}

func output(ctx context.Context, program string, args ...string) (string, error) {
	var complaints bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("run %s: %w %.300s", program, err, complaints.Bytes())
	}
	return string(out), nil
}
