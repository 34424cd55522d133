# Comparisons with other software, outside `make check`: docs/formats.md says how to run them.
EXTRA_DIST += tests/peers/finetune_gpt2.py
