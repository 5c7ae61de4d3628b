version: "2"
run:
  build-tags:
    - big
    - browser
    - chaos
    - connectors
    - deploy
    - operations
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - intrange
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling
    rules:
      # A reader ends with io.EOF itself. A wrapped one is a broken connection, and errors.Is would take it for the end.
      - linters: [errorlint]
        source: '[!=]= io\.EOF'
formatters:
  enable:
    - gofmt
    - goimports
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
