package email_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/mailover/mailover/email"
)

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %#v\nwant %#v", what, got, want)
	}
}

var goodAddresses = map[string]email.Address{
	"\uFEFF Ann@Example.COM\t":                    {Email: "Ann@example.com"},
	"<ann+tag@my--shop.com>":                      {Email: "ann+tag@my--shop.com"},
	"J. O'Neil <jo@localhost>":                    {Name: "J. O'Neil", Email: "jo@localhost"},
	`"Lee, \"Bo\"" <bo@example.com>`:              {Name: `Lee, "Bo"`, Email: "bo@example.com"},
	"山田 <jörg@Bücher.example>":                    {Name: "山田", Email: "jörg@xn--bcher-kva.example"},
	"a@faß.de":                                    {Email: "a@xn--fa-hia.de"},
	"=?windows-1252?q?J=F6rg?= <j@example.com>":   {Name: "Jörg", Email: "j@example.com"},
	`"=?utf-8?q?x?=" <j@example.com>`:             {Name: "=?utf-8?q?x?=", Email: "j@example.com"},
	`"ann lee@home"@example.com`:                  {Email: `"ann lee@home"@example.com`},
	`"a\"b"@example.com`:                          {Email: `"a\"b"@example.com`},
	`"ann"@example.com`:                           {Email: "ann@example.com"},
	strings.Repeat("a", 64) + "@example.com (Al)": {Name: "Al", Email: strings.Repeat("a", 64) + "@example.com"},
}

func TestParseAddressGivesTheWireForm(t *testing.T) {
	for input, want := range goodAddresses {
		got, err := email.ParseAddress(input)
		equal(t, input, err, nil)
		equal(t, input, got, want)
	}
}

func TestBadAddressesAreRefusedWithoutAnEcho(t *testing.T) {
	for _, input := range []string{
		"", "zq", "zq@", "@zq", "zq@a@b", "zq q@a.com", "zq..q@a.com", "zq@a..com", "zq@a.com.", "zq@-a.com", "zq@a_b.com",
		"zq@a.com\n", "zq@a.com\r\nBcc: b@a.com", "zq\x00@a.com", "zq\xff@a.com", "zq\u200b@a.com", `""@zq.com`, "zq@[127.0.0.1]",
		"zq@a.com, b@a.com", "Lee, zq <b@a.com>", "zq <b@a.com", "=?utf-8?q?zq=0D=0Ax?= <b@a.com>",
		strings.Repeat("zq", 33) + "@a.com", "a@" + strings.Repeat("zq", 32) + ".com",
		"zqzq@" + strings.Repeat("abcdefghi.", 25) + "com", strings.Repeat("zq", 129) + " <a@a.com>",
	} {
		_, parseErr := email.ParseAddress(input)
		_, newErr := email.NewAddress("", input)
		for _, err := range []error{parseErr, newErr} {
			if err == nil || strings.Contains(err.Error(), "zq") {
				t.Errorf("%q: got %v", input, err)
			}
		}
	}
}

func TestListsForgiveEmptyItems(t *testing.T) {
	got, err := email.ParseAddressList(` ,a@example.com ,, "Lee, Bo" <bo@example.com> , `)
	equal(t, "error", err, nil)
	equal(t, "list", got, []email.Address{{Email: "a@example.com"}, {Name: "Lee, Bo", Email: "bo@example.com"}})

	got, err = email.ParseAddressList(" , ")
	equal(t, "error", err, nil)
	equal(t, "blank list", len(got), 0)

	if _, err = email.ParseAddressList("a@example.com, b@-bad"); err == nil || !strings.Contains(err.Error(), "number 2") {
		t.Errorf("got %v, want the second address blamed", err)
	}
}

func TestFold(t *testing.T) {
	for input, want := range map[string]string{
		" JÖRG@Bücher.Example\n": "jörg@xn--bcher-kva.example", "No At": "no at", "a@Ü ü": "a@ü ü", "": "",
	} {
		equal(t, input, email.Fold(input), want)
	}
}

func FuzzParsedAddressesSurviveTheirHeaderForm(f *testing.F) {
	for input := range goodAddresses {
		f.Add(input)
	}
	f.Fuzz(func(t *testing.T, input string) {
		a, err := email.ParseAddress(input)
		if err != nil {
			return
		}
		header := a.String()
		if strings.ContainsAny(header, "\r\n\x00") {
			t.Fatalf("%q can break out of a header", header)
		}
		equal(t, "ASCII", a.ASCII(), len([]rune(header)) == len(header))
		again, _ := email.ParseAddress(header)
		equal(t, header, again, a)
		again, _ = email.NewAddress(a.Name, a.Email)
		equal(t, "built again", again, a)
	})
}
