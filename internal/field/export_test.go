package field

func Names() []string { return load().names }

func Count() int { return len(load().byID) }
