version: "2"
linters:
  default: standard
  enable:
    - errorlint
    - lll
    - misspell
    - nilerr
    - unconvert
    - unparam
  settings:
    errcheck:
      # Closing what was only read, and removing what was only temporary, have
      # no failure to act on. Writers check their Close by hand.
      exclude-functions:
        - (*os.File).Close
        - (*os.Root).Close
        - (io.Closer).Close
        - (net.Conn).Close
        - (net.Listener).Close
        - (*net.UnixListener).Close
        - (*github.com/ferry/ferry/internal/object.Reader).Close
        - (*github.com/ferry/ferry/internal/landing.Checkout).Close
        - os.Remove
        - os.RemoveAll
    errorlint:
      comparison: false # io.EOF is compared as the io package asks
    lll:
      line-length: 140
      tab-width: 4
    misspell:
      locale: ""
formatters:
  enable:
    - gofmt
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
