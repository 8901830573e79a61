"""From a file, a folder or a data frame to facts: `sources` gives rows, `layout` their meaning, `convert` the facts."""
