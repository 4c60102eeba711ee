package telemetry

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestStuckReaderCostsLinesAndIsToldHowMany(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var b LogBuffer
		r, w := io.Pipe()
		stop := b.Start(w, func(lines int) { fmt.Fprintln(&b, "dropped", lines) })
		fmt.Fprintln(&b, "first")
		synctest.Wait()
		line := strings.Repeat("x", 1023) + "\n"
		for range maxLogBytes/len(line) + 7 {
			fmt.Fprint(&b, line)
		}

		go func() {
			stop()
			_ = w.Close()
		}()
		got, _ := io.ReadAll(r)
		if want := "first\n" + strings.Repeat(line, maxLogBytes/len(line)) + "dropped 7\n"; string(got) != want {
			t.Errorf("read %d bytes ending in %q, want %d", len(got), got[max(0, len(got)-20):], len(want))
		}
	})
}

func TestStuckReaderDoesNotHoldUpAStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var b LogBuffer
		r, w := io.Pipe()
		defer func() { _ = r.Close() }()
		stop, began := b.Start(w, func(int) {}), time.Now()
		fmt.Fprintln(&b, "never read")
		stop()
		fmt.Fprintln(&b, "too late")
		if took := time.Since(began); took != flushTimeout {
			t.Errorf("the stop took %v", took)
		}
	})
}
