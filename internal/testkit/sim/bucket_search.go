package sim

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"io"
	"slices"
)

// Holding returns the objects that have one of some texts in their name, in their bytes or in
// what those decompress to. It finds a text in base64 too.
func (b *Bucket) Holding(texts ...string) (keys []string) {
	for _, key := range b.Keys("") {
		if data, _ := b.Get(key); Holds([]byte(key), texts...) || Holds(data, texts...) {
			keys = append(keys, key)
		}
	}
	return keys
}

// Holds is [Bucket.Holding] for one object's bytes.
func Holds(data []byte, texts ...string) bool {
	var forms [][]byte
	for _, text := range texts {
		forms = append(forms, []byte(text))
		for skip := range 3 { // base64 goes by groups of three bytes
			whole := text[skip:][:(len(text)-skip)/3*3]
			forms = append(forms, base64.StdEncoding.AppendEncode(nil, []byte(whole)))
		}
	}
	if z, err := gzip.NewReader(bytes.NewReader(data)); err == nil {
		plain, _ := io.ReadAll(z) // of a damaged file, what can be read
		data = slices.Concat(data, plain)
	}
	return slices.ContainsFunc(forms, func(form []byte) bool { return bytes.Contains(data, form) })
}

// Save returns a function that puts every object back as it is now.
func (b *Bucket) Save() (putBack func()) {
	saved := map[string][]byte{}
	for _, key := range b.Keys("") {
		saved[key], _ = b.Get(key)
	}
	return func() {
		for _, key := range b.Keys("") {
			b.Delete(key)
		}
		for key, data := range saved {
			b.Put(key, data)
		}
	}
}
