#!/bin/sh
# Writes the stored samples that tests/test_saved.py opens. Run it only when a format's number goes up.
set -eu
cd "$(dirname "$0")"
rm -rf run witness
kgf train model=hysae_e model.dim=16 dataset=demo dataset.size=100 logger=csv trainer=cpu trainer.max_epochs=30 out=run
find run -mindepth 1 -maxdepth 1 ! -name config.yaml ! -name result.json ! -name ranks.csv ! -name model.pt -exec rm -r {} +
kgf predict run award Curie '?' 1903 --json > answers.json
kgf train model=witness model.dim=8 model.judge_dim=8 model.shortlist=16 dataset=demo dataset.size=100 logger=csv trainer=cpu out=witness
find witness -mindepth 1 -maxdepth 1 ! -name model.pt -exec rm -r {} +
kgf predict witness award Curie '?' 1903 --json --explain > witness/answers.json
# table/run was trained by release 0.1.0 on table/prizes.csv, with model=frequency logger=csv, and stays as it is.
