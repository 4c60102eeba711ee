package jsonread

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"testing"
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
	f.Fuzz(func(t *testing.T, data []byte) {
		v, err := Parse(data)
		if err != nil || v == nil {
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
