dist_doc_DATA += \
	docs/admins.md \
	docs/architecture.md \
	docs/backends.md \
	docs/checkpoints.md \
	docs/contributing.md \
	docs/cost-model.md \
	docs/data.md \
	docs/dimensions.svg \
	docs/doctor.md \
	docs/families.md \
	docs/formats.md \
	docs/frameworks.md \
	docs/install.md \
	docs/launch.md \
	docs/library.md \
	docs/monitoring.md \
	docs/performance.md \
	docs/placement.md \
	docs/placement.svg \
	docs/planner.md \
	docs/precision.md \
	docs/precision.svg \
	docs/security.md \
	docs/topology.md \
	docs/training.md \
	docs/troubleshooting.md

examplesdir = $(docdir)/examples
dist_examples_DATA = \
	docs/examples/deepspeed.sbatch \
	docs/examples/long-run.sbatch \
	docs/examples/megatron.sbatch \
	docs/examples/pentad-train.sbatch \
	docs/examples/pyxis.sbatch \
	docs/examples/tiny-moe.json \
	docs/examples/torchtitan.sbatch

# Each page is installed with the program that it describes.
man_sources = \
	docs/man/pentad.1.in \
	docs/man/pentad-tokenize.1.in \
	docs/man/pentad-train.1.in \
	docs/man/spank_pentad.8.in
man_MANS = docs/man/pentad.1
if BUILD_WORKER
man_MANS += docs/man/pentad-tokenize.1 docs/man/pentad-train.1
endif
if HAVE_SLURM
man_MANS += docs/man/spank_pentad.8
endif
$(man_sources:.in=): %: %.in Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && sed $< >$@ -e 's|[@]VERSION@|$(VERSION)|' \
		-e 's|[@]bindir@|$(bindir)|' -e 's|[@]docdir@|$(docdir)|' \
		-e 's|[@]pkgdatadir@|$(pkgdatadir)|' -e 's|[@]pkglibdir@|$(pkglibdir)|'
CLEANFILES += $(man_sources:.in=)
EXTRA_DIST += $(man_sources)

include tests/manual/local.mk
