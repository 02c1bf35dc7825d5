version: "2"

linters:
  default: standard
  enable:
    - copyloopvar
    - durationcheck
    - errorlint
    - exhaustive
    - funlen
    - gocritic
    - misspell
    - nilnesserr
    - nolintlint
    - predeclared
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    exhaustive:
      default-signifies-exhaustive: true
      ignore-types: 'fs\.FileMode|reflect\.Kind|unstable\.Kind'
    funlen:
      lines: 70
      statements: -1
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
      - path: _test\.go # A table of cases may be long.
        linters: [funlen, unparam]

formatters:
  enable: [gofmt, goimports, gci]
  settings:
    gci:
      sections: [standard, default, localmodule]
    goimports:
      local-prefixes: [github.com/torpor-host/torpor]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
