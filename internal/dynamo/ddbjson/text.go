package ddbjson

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

var (
	errNotString = errors.New("expected a string in double quotes")
	errEscape    = errors.New("a string has a backslash that starts no JSON escape")
	errSurrogate = errors.New(`a string has half of a \u surrogate pair, which is no character`)
	errBase64    = errors.New("binary data is not valid base64")
)

// Unquote returns the text of a JSON string. It copies only if there are
// escapes. Where encoding/json would put U+FFFD for a lone surrogate, it fails.
func Unquote(quoted []byte) ([]byte, error) {
	last := len(quoted) - 1
	if last < 1 || quoted[0] != '"' || quoted[last] != '"' {
		return nil, errNotString
	}
	text := quoted[1:last:last]
	if bytes.IndexByte(text, '\\') < 0 {
		return text, nil
	}
	return unescape(text)
}

func unescape(s []byte) ([]byte, error) {
	out := make([]byte, 0, len(s))
	for {
		i := bytes.IndexByte(s, '\\')
		if i < 0 {
			return append(out, s...), nil
		}
		out, s = append(out, s[:i]...), s[i:]
		if len(s) < 2 {
			return nil, errEscape
		}
		if k := strings.IndexByte(`"\/bfnrt`, s[1]); k >= 0 {
			out, s = append(out, "\"\\/\b\f\n\r\t"[k]), s[2:]
			continue
		}
		r, ok := codeUnit(s)
		if !ok {
			return nil, errEscape
		}
		s = s[6:]
		if utf16.IsSurrogate(r) {
			low, _ := codeUnit(s)
			r = utf16.DecodeRune(r, low)
			if r == utf8.RuneError {
				return nil, errSurrogate
			}
			s = s[6:]
		}
		out = utf8.AppendRune(out, r)
	}
}

// codeUnit reads the \uXXXX at the start of s.
func codeUnit(s []byte) (rune, bool) {
	if len(s) < 6 || s[0] != '\\' || s[1] != 'u' {
		return 0, false
	}
	n, err := strconv.ParseUint(string(s[2:6]), 16, 16)
	return rune(n), err == nil
}

// AppendString appends text as a JSON string, escaping only what JSON requires.
// Bytes that are not UTF-8 pass through, for Normalize to refuse.
func AppendString[T string | []byte](dst []byte, text T) []byte {
	dst = append(dst, '"')
	start := 0
	for i := range len(text) {
		c := text[i]
		if c >= ' ' && c != '"' && c != '\\' {
			continue
		}
		dst, start = append(dst, text[start:i]...), i+1
		if k := strings.IndexByte("\"\\\n\r\t", c); k >= 0 {
			dst = append(dst, '\\', `"\nrt`[k])
		} else {
			dst = fmt.Appendf(dst, `\u%04x`, c)
		}
	}
	return append(append(dst, text[start:]...), '"')
}

// appendDecoded appends the bytes that base64 text stands for, padded or not.
func appendDecoded(dst, text []byte) ([]byte, error) {
	dst, err := base64.RawStdEncoding.AppendDecode(dst, bytes.TrimRight(text, "=\r\n"))
	if err != nil {
		return nil, errBase64
	}
	return dst, nil
}

func appendBinary(dst, data []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), data), '"')
}

// OneLine returns JSON without line breaks, and copies it only if it has any.
// DynamoDB sends none, but JSON allows them and a stand-in for DynamoDB may.
func OneLine(text []byte) ([]byte, error) {
	text = bytes.TrimSpace(text)
	if bytes.IndexByte(text, '\n') < 0 && bytes.IndexByte(text, '\r') < 0 {
		return text, nil
	}
	var compact bytes.Buffer
	if json.Compact(&compact, text) != nil {
		return nil, ErrMalformed
	}
	return compact.Bytes(), nil
}
