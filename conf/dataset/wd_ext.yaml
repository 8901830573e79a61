_target_: kgframework.data.benchmarks.rebuilt.rebuilt
name: wd_ext
path: null
format: null
