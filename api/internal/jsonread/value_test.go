package jsonread

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"testing"
	"unicode/utf8"
)

// build makes of v what encoding/json would.
func build(v Value) any {
	switch {
	case v.IsString():
		return string(v.text())
	case v.IsArray():
		items := []any{}
		for item := range v.parts() {
			items = append(items, build(item))
		}
		return items
	case v.IsObject():
		members := map[string]any{}
		for pair := range slices.Chunk(slices.Collect(v.parts()), 2) {
			members[string(pair[0].text())] = build(pair[1])
		}
		return members
	case v.IsNull():
		return nil
	case string(v) == "true" || string(v) == "false":
		return v[0] == 't'
	}
	return json.Number(v)
}

func FuzzValueAgreesWithEncodingJSON(f *testing.F) {
	f.Add([]byte(` { "a\\" : [1 ,-2e3,true, null,{"]":"}\"\\"}, [ ] ], "":"\ud83d\ude00\ud800" ,"b":false}`))
	f.Add([]byte(`{"a": "\udc00\ud800x\/\u0000", "a": "\ud800\ud800\udc00"}`))
	f.Add([]byte(`[01, "\x", 1] 2`))
	f.Fuzz(func(t *testing.T, data []byte) {
		v, err := Parse(data)
		if err != nil && utf8.Valid(data) && json.Valid(data) || v != nil && !json.Valid(v) {
			t.Fatalf("encoding/json disagrees with the error %v", err)
		}
		if v == nil {
			return
		}
		var want any
		decoder := json.NewDecoder(bytes.NewReader(v))
		decoder.UseNumber()
		if err := decoder.Decode(&want); err != nil {
			t.Fatal(err)
		}
		if got := build(v); !reflect.DeepEqual(got, want) {
			t.Errorf("got %#v, want %#v", got, want)
		}
	})
}
