package engine

import "database/sql/driver"

// Value reduces an argument to nil, an int64, a string or bytes: all that the schema holds.
func Value(arg any) (driver.Value, error) {
	// The commonest are spared the reflection, which takes the one writer's time.
	switch arg := arg.(type) {
	case *string:
		return *arg, nil
	case *int:
		return int64(*arg), nil
	case driver.Valuer:
		return arg.Value()
	}
	value, err := driver.DefaultParameterConverter.ConvertValue(arg)
	switch value {
	case true:
		return int64(1), nil
	case false:
		return int64(0), nil
	}
	return value, err
}
