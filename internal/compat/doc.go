// Package compat has the tests that hold this release to the last one: its names, flags and routes, and the records that it wrote.
//
// The files in testdata/released at the module's root come from that release's own code. At the next one, scripts/record-release
// writes them again.
package compat
