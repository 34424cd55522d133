# The cost model, and `pentad plan --replay`. What calls it needs model's libraries too.
topology_libtopology_la_LIBADD += $(CSV_LIBS) -lm
topology_libtopology_la_SOURCES += \
	planner/cost/communication.c \
	planner/cost/cost.c planner/cost/cost.h \
	planner/cost/device.c planner/cost/device.h \
	planner/cost/device_names.c \
	planner/cost/divide.c \
	planner/calibrate/fit.c planner/calibrate/fit.h \
	planner/cost/footprint.c \
	planner/cost/habits.c planner/cost/habits.h \
	planner/cost/kernels.c \
	planner/cost/mix.c planner/cost/mix.h \
	planner/cost/network.c planner/cost/network.h \
	planner/calibrate/runs.c planner/calibrate/runs.h \
	planner/calibrate/score.c planner/calibrate/score.h \
	planner/calibrate/setup.c planner/calibrate/setup.h \
	planner/calibrate/sheet.c planner/calibrate/sheet.h \
	planner/cost/software.c planner/cost/software.h \
	planner/cost/terms.c planner/cost/terms.h \
	planner/cost/transfer.c planner/cost/transfer.h \
	planner/cost/uneven.c planner/cost/uneven.h \
	planner/cost/worker.c

# These are compiled in, so that every node plans alike. The installed copies are for reading.
plan_tables = planner/calibrate/calibration.csv planner/cost/devices.csv
dist_pkgdata_DATA += $(plan_tables)
nodist_topology_libtopology_la_SOURCES = planner/tables.c
CLEANFILES += planner/tables.c

planner/tables.c: $(plan_tables) build-aux/embed
	$(AM_V_GEN)$(MKDIR_P) planner && \
	(cd $(srcdir) && $(SHELL) build-aux/embed $(plan_tables)) >$@.new && mv $@.new $@

cost_libraries = topology/libtopology.la topology/libspec.la model/libmodel.la common/libbase.la

include tests/planner/local.mk
