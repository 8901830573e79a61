_target_: kgframework.data.benchmarks.rebuilt.rebuilt
name: wiki_ext
path: null
format: null
