package sandbox

import (
	"context"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.yaml.in/yaml/v4"
)

// sendInBackground offers a mail to the SendGrid stand-in.
func sendInBackground(ctx context.Context, s *StandIn) <-chan response {
	done := make(chan response, 1)
	go func() { done <- do(sendGridRequest(ctx, s, sendGridMail)) }()
	return done
}

func TestProvidersYAMLHoldsEverySetting(t *testing.T) {
	b, err := Start()
	must(t, err)
	defer func() { must(t, b.Close()) }()
	var file struct{ Providers map[string]map[string]string }
	must(t, yaml.Unmarshal([]byte(b.ProvidersYAML()), &file))
	for _, name := range []string{"sendgrid", "smtp2go", "azure"} {
		want := b.StandIn(name).Settings()
		want["type"] = name
		if got := file.Providers[name]; !reflect.DeepEqual(got, want) {
			t.Errorf("%s has %v, want %v", name, got, want)
		}
	}
}

func TestCloseEndsHungCallsAndLeavesNoFile(t *testing.T) {
	b, s := start(t, "sendgrid", "smtp2go")
	must(t, s.SetFault(Hung, 0))
	done := sendInBackground(t.Context(), s)
	awaitCounts(t, s, inFlight(1))
	must(t, b.Close())
	if res := <-done; res.status != 0 || s.Counts().InFlight != 0 {
		t.Errorf("got %+v with %+v, want no reply and no call", res, s.Counts())
	}
	if _, err := os.Stat(b.StandIn("smtp2go").Settings()["ca_file"]); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the CA file is left: %v", err)
	}
}

func TestRefuseCutsCallsAndTheSamePortComesBack(t *testing.T) {
	_, s := start(t, "sendgrid")
	must(t, s.SetFault(Slow, time.Hour))
	done := sendInBackground(t.Context(), s)
	awaitCounts(t, s, inFlight(1))
	must(t, s.SetFault(Refuse, 0))
	(<-done).expect(t, 0, "")
	(<-sendInBackground(t.Context(), s)).expect(t, 0, "refused")

	must(t, s.SetFault(None, 0))
	(<-sendInBackground(t.Context(), s)).expect(t, http.StatusAccepted, "")
	if got := s.Counts(); got.Calls != 2 || got.Taken != 1 {
		t.Errorf("counted %+v", got)
	}
}

func TestNoAnswerTakesTheMailAndIsCutWhenItEnds(t *testing.T) {
	b, s := start(t, "sendgrid")
	calls := make(chan Call, 1)
	b.Observe(func(c Call) { calls <- c })
	must(t, s.SetFault(NoAnswer, 0))
	done := sendInBackground(t.Context(), s)
	awaitCounts(t, s, func(c Counts) bool { return c.Taken == 1 })
	must(t, s.SetFault(None, 0))
	(<-done).expect(t, 0, "EOF")

	c := <-calls
	if c.Provider != "sendgrid" || c.Subject != "Hi" || c.Recipients[0] != "ann@example.com" ||
		!c.Taken || c.TakenAt.Before(c.Start) || c.End.Before(c.TakenAt) {
		t.Errorf("observed %+v", c)
	}
}

func TestAbandonedCallIsTakenOnlyWithKeepAbandoned(t *testing.T) {
	for keep, want := range map[bool]int{false: 0, true: 1} {
		_, s := start(t, "sendgrid")
		s.SetCapacity(Capacity{Slots: 1, KeepAbandoned: keep})
		s.slots.acquire(t.Context())
		ctx, leave := context.WithCancel(t.Context())
		done := sendInBackground(ctx, s)
		awaitCounts(t, s, func(Counts) bool {
			s.slots.mu.Lock()
			defer s.slots.mu.Unlock()
			return len(s.slots.queue) == 1
		})
		leave()
		<-done
		if keep {
			s.slots.release()
		}
		awaitCounts(t, s, inFlight(0))
		if got := s.Counts().Taken; got != want {
			t.Errorf("with KeepAbandoned %t, took %d mails, want %d", keep, got, want)
		}
	}
}

func TestCapacityServesInOrderAndCanChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &StandIn{running: t.Context()}
		s.SetCapacity(Capacity{Slots: 2, Work: 10 * time.Second})
		begin := time.Now()
		ended := make([]int, 7)
		for i := range ended {
			go func() {
				s.beginCall().work(t.Context())
				ended[i] = int(time.Since(begin).Seconds())
			}()
			synctest.Wait()
		}
		time.Sleep(15 * time.Second)
		s.SetCapacity(Capacity{Slots: 3, Work: time.Second})
		time.Sleep(time.Minute)
		synctest.Wait()
		if want := []int{10, 10, 20, 20, 16, 17, 18}; !reflect.DeepEqual(ended, want) {
			t.Errorf("calls ended after %v seconds, want %v", ended, want)
		}
	})
}

func TestMailboxKeepsTheLatestWithinItsBounds(t *testing.T) {
	var b mailbox
	for i := range maxKeptMails + 5 {
		b.add(Mail{size: 1, Time: time.Unix(int64(i), 0)})
	}
	if len(b.mail) != maxKeptMails || b.mail[0].Time.Unix() != 5 {
		t.Errorf("kept %d mails, from number %d", len(b.mail), b.mail[0].Time.Unix())
	}
	b.add(Mail{size: maxKeptBytes - 3})
	if len(b.mail) != 4 || b.bytes != maxKeptBytes {
		t.Errorf("kept %d mails of %d bytes", len(b.mail), b.bytes)
	}
}

func TestParseFaultTakesNamesAsPeopleTypeThem(t *testing.T) {
	for name, want := range map[string]Fault{"UP": None, "ok": None, "Out-Of-Credit": OutOfCredit, "no_answer": NoAnswer} {
		if got, err := ParseFault(" " + name + "\r\n"); got != want {
			t.Errorf("%q is %q, %v; want %q", name, got, err, want)
		}
	}
	if _, err := ParseFault("broken"); err == nil || !strings.Contains(err.Error(), "none, down") {
		t.Errorf("got %v, want a list of the faults", err)
	}
}
