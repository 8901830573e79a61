# Lightning callbacks, each under a name of your choice and with its `_target_`. See docs/lightning.md.
{}
