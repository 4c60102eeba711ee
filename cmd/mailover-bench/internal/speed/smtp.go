package speed

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
)

const smtpClients = 16

// smtpSource submits n messages over connections that it keeps open, and numbers their recipients.
func smtpSource(ctx context.Context, address string, n int) error {
	_, err := output(ctx, "smtp-source", "-d", "-N", "-M", "source.test", "-f", sender, "-t", inbox,
		"-s", strconv.Itoa(smtpClients), "-l", strconv.Itoa(messageSize), "-m", strconv.Itoa(n), address)
	return err
}

// withSMTPSink runs use before an smtp-sink, at which n messages must each arrive once.
func (b *bench) withSMTPSink(ctx context.Context, n int, use func(address string, expected *arrivals) error) error {
	address, err := freeAddress()
	if err != nil {
		return err
	}
	args := []string{"-v", "-h", "sink.test", address, "256"}
	if os.Geteuid() == 0 {
		args = append([]string{"-u", "nobody"}, args...)
	}
	p, err := startProcess(filepath.Join(b.Scratch, "smtp-sink.log"), "smtp-sink", args...)
	if err != nil {
		return fmt.Errorf("start smtp-sink, which comes with Postfix: %w", err)
	}
	expected := expect(n)
	var following errgroup.Group
	following.Go(func() error { return followSink(p, expected) })
	if err = p.awaitPort(ctx, address); err == nil {
		err = use(address, expected)
	}
	return cmp.Or(p.stop(), following.Wait(), err, expected.check())
}

// followSink reads the commands that smtp-sink logs, until it has exited. The log
// does not tell sessions apart, so each final dot stands for the oldest recipient
// that has had none.
func followSink(p *process, expected *arrivals) error {
	log, err := os.Open(p.output)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	var unread bytes.Buffer
	var waiting []int
	for exited := false; !exited; {
		select {
		case <-p.exited:
			exited = true
		case <-time.After(10 * time.Millisecond):
		}
		if _, err := unread.ReadFrom(log); err != nil {
			return err
		}
		for line := range bytes.Lines(unread.Next(bytes.LastIndexByte(unread.Bytes(), '\n') + 1)) {
			switch {
			case bytes.Contains(line, []byte(": RCPT TO:")):
				waiting = append(waiting, numberIn(line))
			case bytes.HasSuffix(line, []byte(": .\n")) && len(waiting) > 0:
				expected.add(waiting[0])
				waiting = waiting[1:]
			}
		}
	}
	return nil
}
