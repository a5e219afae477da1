"""One module for each kind of bundle, whose `describe(bundle)` gives its report."""
