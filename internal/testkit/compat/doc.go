// Package compat tests that today's code keeps what each release promised. Its
// testdata holds four kinds of record, each from the released code:
//
//   - format-N.zip is an archive in format version N. It must open whole.
//     format-N-FEATURE.zip has the objects that a later feature added to it.
//   - surface-RELEASE.txt lists what users can rely on, one fact on each line:
//     the API of pkg/, verbs and flags, execution inputs, JSON results, and the
//     template's parameters and outputs. Every line must still be true.
//   - unfinished-RELEASE.zip holds jobs that were killed. Each must finish when
//     it is run again with the same command or job id.
//   - source-RELEASE.tar.gz is what it takes to build and deploy the release. The
//     upgrade test in e2e runs it, and so needs no git history.
//
// A record is never written again. At a release, check out the released commit
// and add its records, named after that commit:
//
//	go test ./internal/testkit/compat -run TestFreezeRelease -release 63d0812
//	git archive -9 -o internal/testkit/compat/testdata/source-63d0812.tar.gz 63d0812 \
//		go.mod go.sum Makefile template.yaml statemachine cmd/tidemark functions internal pkg ':!*_test.go' ':!*/testdata/*'
//
// If the release has a new format version, add its archive too:
//
//	go test ./internal/testkit/compat -run 'TestFreeze$' -freeze
//
// The tests here find new records by their file names. A new job or JSON result
// needs an entry in jobTypes, reportTypes or printedJSON before it is recorded.
package compat
