# Comparisons with other software, outside `make check`: docs/formats.md and docs/frameworks.md say
# how to run them.
EXTRA_DIST += \
	tests/peers/compare_groups.py \
	tests/peers/finetune_gpt2.py \
	tests/peers/frameworks.bats \
	tests/peers/install \
	tests/peers/launch_pytorch.py \
	tests/peers/load_export.py \
	tests/peers/mesh.py \
	tests/peers/parse_flags.py \
	tests/peers/requirements.txt \
	tests/peers/train.py

.PHONY: check-peers
check-peers:
	$(srcdir)/tests/peers/install peers/prefix
	$(MAKE) $(AM_MAKEFLAGS) check TESTS=tests/peers/frameworks.bats \
		TEST_SUITE_LOG=peers/test-suite.log

check_PROGRAMS += tests/peers/groups
tests_peers_groups_SOURCES = tests/peers/groups.c
tests_peers_groups_LDADD = topology/libspec.la common/libbase.la

if HAVE_MPI
check_PROGRAMS += tests/peers/mpi-ranks
tests_peers_mpi_ranks_SOURCES = tests/peers/mpi_ranks.c
tests_peers_mpi_ranks_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS)
tests_peers_mpi_ranks_LDADD = $(MPI_LIBS)
endif
