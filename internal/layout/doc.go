// Package layout tests which of the module's packages may import which, and what they bring into a program.
package layout
