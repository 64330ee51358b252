// Package compat tests that what earlier releases have stored still opens.
//
// Each folder of testdata/released at the module's root comes from the code of the commit that it is named after, through
// scripts/record-release.
package compat
