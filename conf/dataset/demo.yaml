_target_: kgframework.data.benchmarks.demo.demo
size: 2500  # facts
seed: 0
