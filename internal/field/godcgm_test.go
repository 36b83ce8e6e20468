//go:build cgo

package field

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/NVIDIA/go-dcgm/pkg/dcgm"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcolgpu/otelcol-gpu/internal/dcgm/dcgmtest"
	"github.com/otelcolgpu/otelcol-gpu/internal/gpu"
)

func TestNamesAreGoDCGMs(t *testing.T) {
	for _, name := range load().names {
		info, err := Lookup(name)
		require.NoError(t, err)
		id, _ := dcgm.GetFieldID(name)
		assert.EqualValues(t, id, info.ID, name)
		assert.True(t, dcgm.IsCurrentField(info.Name), info.Name)
	}

	// go-dcgm does not export its list of names.
	dir, err := exec.CommandContext(t.Context(), "go", "list", "-f", "{{.Dir}}", "github.com/NVIDIA/go-dcgm/pkg/dcgm").Output()
	require.NoError(t, err)
	source, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), "const_fields.go"))
	require.NoError(t, err)
	rows := regexp.MustCompile(`"(\w+)": +\d+,`).FindAllStringSubmatch(string(source), -1)
	require.Greater(t, len(rows), 1000)
	notAField := regexp.MustCompile(`_FIELD_ID$|_INTERNAL_FIELDS_|_UNKNOWN$`)
	for _, row := range rows {
		if !notAField.MatchString(row[1]) {
			assert.Contains(t, load().byName, strings.ToUpper(row[1]))
		}
	}
}

func TestTypesAndLevelsAreDCGMs(t *testing.T) {
	types := map[byte]Type{'i': Int, 'd': Double, 's': String, 'b': Binary, 't': Timestamp}
	levels := map[dcgm.Field_Entity_Group]Level{
		dcgm.FE_GPU: GPU, dcgm.FE_GPU_I: GPU, dcgm.FE_GPU_CI: GPU,
		dcgm.FE_SWITCH: Switch, dcgm.FE_LINK: Link, dcgm.FE_CPU: CPU, dcgm.FE_CPU_CORE: Core,
	}
	installation := dcgmtest.Real(t)
	installation.Isolated(t, installation.Lib(), func() {
		engine := installation.NewEngine(t, dcgmtest.Node{})
		engine.Start()
		stop, err := dcgm.Init(dcgm.Standalone, engine.Endpoint, "0")
		require.NoError(t, err)
		defer stop()
		require.Zero(t, dcgm.FieldsInit())
		all := dcgm.GetAllSupportedFieldsMetadata()
		assert.Len(t, load().byID, len(all))
		for id, meta := range all {
			level, ok := levels[meta.EntityLevel]
			if meta.Scope == 0 {
				level = Global
			} else if !ok {
				level = Other
			}
			info, _ := ByID(gpu.Field(id))
			assert.Equal(t, Info{gpu.Field(id), info.Name, types[meta.FieldType], level}, info)
		}
	})
}
