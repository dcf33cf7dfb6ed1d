//go:build e2e

// Package cfn stands in for CloudFormation and IAM. It works out what the
// template would deploy under given parameters, and what each role may then do.
// It knows only the features that the template uses, and fails on any other.
package cfn

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

//go:embed translate.py
var translator string

// Template is plain CloudFormation, with its intrinsic functions still in it.
type Template struct {
	Parameters map[string]Parameter
	Conditions map[string]any
	Resources  map[string]Declaration
	Outputs    map[string]struct{ Value any }

	path string
}

// Parameter is a parameter's declaration.
type Parameter struct {
	Type           string
	Default        any
	AllowedPattern string
	AllowedValues  []string
}

// Declaration is a resource as the template writes it.
type Declaration struct {
	Type           string
	Condition      string
	DependsOn      any
	DeletionPolicy string
	Metadata       map[string]any
	Properties     map[string]any
}

// Translate runs AWS's own SAM translator, from the given Python, on a template.
func Translate(python, path string) (*Template, error) {
	cmd := exec.Command(python, "-c", translator, path)
	cmd.Env = append(os.Environ(), "AWS_DEFAULT_REGION=us-east-1", "AWS_EC2_METADATA_DISABLED=true")
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("translating %s: %w", path, err)
	}
	t := &Template{path: path}
	return t, json.Unmarshal(out, t)
}

// file reads a file that the template names.
func (t *Template) file(name string) ([]byte, error) {
	return os.ReadFile(filepath.Join(filepath.Dir(t.path), name))
}

// value checks what was given for a parameter, and returns what Ref gives.
func (p Parameter) value(given string, isGiven bool) (any, error) {
	if !isGiven {
		if p.Default == nil {
			return nil, fmt.Errorf("needs a value")
		}
		given = fmt.Sprint(p.Default)
	}
	parts := []string{given}
	if p.Type == "CommaDelimitedList" {
		parts = strings.Split(given, ",")
	}
	pattern := regexp.MustCompile("^(?:" + cmp.Or(p.AllowedPattern, ".*") + ")$")
	for _, part := range parts {
		if !pattern.MatchString(part) || p.AllowedValues != nil && !slices.Contains(p.AllowedValues, part) {
			return nil, fmt.Errorf("does not allow %q", part)
		}
	}
	if p.Type == "CommaDelimitedList" {
		return anys(parts), nil
	}
	return given, nil
}

// Cycle returns resources that depend on each other in a ring, or nil. Like
// CloudFormation it follows both branches of an If, so it speaks for every
// parameter set.
func (t *Template) Cycle() []string {
	cleared := map[string]bool{}
	var visit func(path []string, id string) []string
	visit = func(path []string, id string) []string {
		if at := slices.Index(path, id); at >= 0 {
			return append(path[at:], id)
		}
		if resource, ok := t.Resources[id]; ok && !cleared[id] {
			for _, next := range append(references(resource.Properties), Strings(resource.DependsOn)...) {
				if ring := visit(append(path, id), next); ring != nil {
					return ring
				}
			}
			cleared[id] = true
		}
		return nil
	}
	for _, id := range slices.Sorted(maps.Keys(t.Resources)) {
		if ring := visit(nil, id); ring != nil {
			return ring
		}
	}
	return nil
}

// references returns the names that a value may refer to.
func references(value any) (names []string) {
	switch v := value.(type) {
	case string:
		for _, match := range placeholder.FindAllStringSubmatch(v, -1) {
			name, _, _ := strings.Cut(match[1], ".")
			names = append(names, name)
		}
	case []any:
		for _, element := range v {
			names = append(names, references(element)...)
		}
	case map[string]any:
		for key, member := range v {
			if key == "Ref" || key == "Fn::GetAtt" {
				name, _, _ := strings.Cut(Strings(member)[0], ".")
				names = append(names, name)
			}
			names = append(names, references(member)...)
		}
	}
	return names
}

// Strings reads a value that may be absent, one string or a list of them.
func Strings(value any) (all []string) {
	if one, ok := value.(string); ok {
		return []string{one}
	}
	list, _ := value.([]any)
	for _, element := range list {
		all = append(all, fmt.Sprint(element))
	}
	return all
}

// At follows map keys and list indexes into a value. It returns nil where they lead nowhere.
func At(value any, path ...any) any {
	for _, step := range path {
		if list, ok := value.([]any); ok {
			index, isIndex := step.(int)
			if !isIndex || index >= len(list) {
				return nil
			}
			value = list[index]
			continue
		}
		members, _ := value.(map[string]any)
		value = members[fmt.Sprint(step)]
	}
	return value
}

// Text is At for a string or a number. It returns "" where the path leads nowhere.
func Text(value any, path ...any) string {
	if value = At(value, path...); value == nil {
		return ""
	}
	return fmt.Sprint(value)
}

func anys(list []string) []any {
	all := make([]any, len(list))
	for i, s := range list {
		all[i] = s
	}
	return all
}
