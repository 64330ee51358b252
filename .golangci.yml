version: "2"
linters:
  default: standard
  enable:
    - copyloopvar
    - durationcheck
    - errorlint
    - gocritic
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        # AddError returns the error that it has just recorded.
        - (*gorm.io/gorm.DB).AddError
    staticcheck:
      # QF1008 would turn stmt.Dialector.Name() into the misleading stmt.Name().
      checks: [all, -QF1008]
    misspell:
      ignore-rules: [cancelled, doub]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
