# Makes the checks share their builds, since on a cold cache compiling takes as long as testing.

# -trimpath lets another module cache reuse a build. Optimising SQLite would take over a minute.
GOFLAGS="$(go env GOFLAGS) -trimpath -gcflags=all=-dwarf=false"
export GOFLAGS CGO_CFLAGS=${CGO_CFLAGS:--O0}
