_target_: kgframework.data.benchmarks.demo.demo_inductive
size: 1500  # train facts
seed: 0
