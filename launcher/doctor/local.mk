# `pentad doctor`.

# What compares and rates the results of a step, and so can be tested without one.
DOCTOR_ANALYSIS_SOURCES = \
	launcher/doctor/findings.c launcher/doctor/findings.h \
	launcher/doctor/step/compare.c launcher/doctor/step/compare.h \
	launcher/doctor/step/link_rates.c launcher/doctor/step/link_rates.h
pentad_SOURCES += $(DOCTOR_ANALYSIS_SOURCES) \
	launcher/doctor/check.c launcher/doctor/check.h \
	launcher/doctor/doctor.c \
	launcher/doctor/node/bus.c launcher/doctor/node/bus.h \
	launcher/doctor/node/gpu.c \
	launcher/doctor/node/pcie.c \
	launcher/doctor/node/rdma.c \
	launcher/doctor/slurm/conf.c launcher/doctor/slurm/conf.h \
	launcher/doctor/slurm/plugin.c \
	launcher/doctor/slurm/setup.c launcher/doctor/slurm/setup.h \
	launcher/doctor/step/directory.c \
	launcher/doctor/step/session.c launcher/doctor/step/session.h \
	launcher/doctor/step/links.c

include tests/launcher/doctor/local.mk
