# Builds a release's files from its tag, and publishes them. See "Making a release" in docs/testing.md.
name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version: "1.26.x"
          check-latest: true
          cache: false
      - name: Check that the source names this release
        run: |
          if [ "$(make -s release-name)" != "$GITHUB_REF_NAME" ]; then
            echo "Set the version to $GITHUB_REF_NAME in internal/base/version and template.yaml, and tag again." >&2
            exit 1
          fi
      - run: .ci/run
      - run: make dist VERSION="$GITHUB_REF_NAME"
      - name: Note the tools that a rebuild needs
        run: |
          translator=$("$HOME/.cache/tidemark/bin/python" -c 'import samtranslator; print(samtranslator.__version__)')
          echo "Built by make dist with $(go env GOVERSION) and aws-sam-translator $translator." > notes.txt
      - uses: actions/upload-artifact@v4
        with:
          name: release
          path: |
            dist
            notes.txt

  # Apart from the build, so that the tools which the tests install get no right to write.
  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: release
      - run: gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --verify-tag --notes-file notes.txt
        env:
          GH_TOKEN: ${{ github.token }}
