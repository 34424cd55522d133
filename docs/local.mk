dist_doc_DATA += \
	docs/architecture.md \
	docs/contributing.md \
	docs/cuda.md \
	docs/formats.md \
	docs/launch.md \
	docs/placement.md \
	docs/sandbox.md \
	docs/simulator.md \
	docs/training.md

examplesdir = $(docdir)/examples
dist_examples_DATA = docs/examples/tiny-moe.json
