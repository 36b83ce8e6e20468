package main

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/tools/go/packages"
)

// ocb turns cgo off by default. This checks types from source, because go build would compile every dependency a second
// time. TestTheModuleWorksFromOutsideTheCheckout builds and runs such a collector.
func TestEveryPackageCompilesWithoutCgo(t *testing.T) {
	loaded, err := packages.Load(&packages.Config{
		Context: t.Context(),
		Mode:    packages.NeedName | packages.NeedImports | packages.NeedDeps | packages.NeedTypes,
		Dir:     root,
		Env:     append(os.Environ(), "CGO_ENABLED=0"),
	}, "./...")
	require.NoError(t, err)
	require.NotEmpty(t, loaded)
	for loadedPackage := range packages.Postorder(loaded) {
		assert.Empty(t, loadedPackage.Errors, loadedPackage.PkgPath)
	}
}
