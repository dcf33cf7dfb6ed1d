// Command zipfunction packs a built function for Lambda, as part of `make dist`.
//
//	zipfunction PROGRAM PREFIX
//
// It writes PREFIX-CHECKSUM.zip. CloudFormation updates a function only when its
// key changes, so the name has to change whenever the program does. Nothing else
// decides the zip's bytes: not the time, the umask, or the machine's zlib.
package main

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"fmt"
	"log"
	"os"
	"time"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: zipfunction PROGRAM PREFIX")
	}
	if err := pack(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func pack(program, prefix string) error {
	data, err := os.ReadFile(program)
	if err != nil {
		return err
	}
	header := &zip.FileHeader{Name: "bootstrap", Method: zip.Deflate, Modified: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)}
	header.SetMode(0o755)

	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	entry, err := archive.CreateHeader(header)
	if err != nil {
		return err
	}
	if _, err := entry.Write(data); err != nil {
		return err
	}
	if err := archive.Close(); err != nil {
		return err
	}
	sum := sha256.Sum256(packed.Bytes())
	return os.WriteFile(fmt.Sprintf("%s-%x.zip", prefix, sum[:6]), packed.Bytes(), 0o644)
}
