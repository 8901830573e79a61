_target_: kgframework.data.benchmarks.rebuilt.rebuilt
name: jf_ext
path: null
format: null
