if HAVE_SLURM
pkglib_LTLIBRARIES += plugin/pentad.la
plugin_pentad_la_SOURCES = \
	common/handoff.h \
	plugin/client.c \
	plugin/forward.c plugin/forward.h \
	plugin/gpus.c plugin/gpus.h \
	plugin/hooks.h \
	plugin/reply.c plugin/reply.h \
	plugin/slurm_options.c plugin/slurm_options.h \
	plugin/slurmd.c \
	plugin/spank.c \
	plugin/task.c
plugin_pentad_la_CPPFLAGS = $(AM_CPPFLAGS) $(SLURM_CPPFLAGS)
# The export list alone decides what Slurm sees.
plugin_pentad_la_CFLAGS = $(AM_CFLAGS) -fvisibility=default
plugin_pentad_la_LDFLAGS = $(MODULE_LINK_FLAGS) -export-symbols $(srcdir)/plugin/exports.txt
plugin_pentad_la_LIBADD = topology/libspec.la common/rendezvous/libstore.la common/libbase.la
EXTRA_plugin_pentad_la_DEPENDENCIES = plugin/exports.txt

pkglib_LTLIBRARIES += plugin/pentad-apply.la
plugin_pentad_apply_la_SOURCES = plugin/apply.c plugin/reply.c plugin/reply.h
plugin_pentad_apply_la_CPPFLAGS = $(AM_CPPFLAGS) $(SLURM_CPPFLAGS)
plugin_pentad_apply_la_CFLAGS = $(AM_CFLAGS) -fvisibility=default
plugin_pentad_apply_la_LDFLAGS = $(MODULE_LINK_FLAGS) \
	-export-symbols $(srcdir)/plugin/apply-exports.txt
plugin_pentad_apply_la_LIBADD = common/libbase.la
EXTRA_plugin_pentad_apply_la_DEPENDENCIES = plugin/apply-exports.txt
endif
EXTRA_DIST += plugin/apply-exports.txt plugin/exports.txt

if HAVE_CMOCKA
check_PROGRAMS += tests/plugin/gres.test
TESTS += tests/plugin/gres.test
tests_plugin_gres_test_SOURCES = tests/plugin/gres.c plugin/slurm_options.c
tests_plugin_gres_test_CPPFLAGS = $(AM_CPPFLAGS)
tests_plugin_gres_test_LDADD = common/libbase.la $(CMOCKA_LIBS)
endif
