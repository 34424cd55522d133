# `pentad run`, `meet` and `hostfile`.

# From the tasks' records to a placement. Needs no Slurm, PMIx or hardware.
noinst_LTLIBRARIES += launcher/libstep.la
launcher_libstep_la_SOURCES = \
	launcher/launch/devices.c launcher/launch/devices.h \
	launcher/launch/exchange/absence.c launcher/launch/exchange/absence.h \
	launcher/launch/exchange/bundle.c launcher/launch/exchange/bundle.h \
	launcher/launch/fabric_paths.c launcher/launch/fabric_paths.h \
	launcher/launch/node_records.c launcher/launch/node_records.h \
	launcher/launch/record.c launcher/launch/record.h \
	launcher/launch/step.c launcher/launch/step.h

pentad_SOURCES += \
	common/handoff.h \
	launcher/launch/auto_layout.c launcher/launch/auto_layout.h \
	launcher/launch/endpoint.c launcher/launch/endpoint.h \
	launcher/launch/environment.c launcher/launch/environment.h \
	launcher/launch/exchange/exchange.c launcher/launch/exchange/exchange.h \
	launcher/launch/exchange/open.c \
	launcher/launch/exchange/tcp.c \
	launcher/launch/hostfile.c \
	launcher/launch/job_topology.c launcher/launch/job_topology.h \
	launcher/launch/launch.c launcher/launch/launch.h \
	launcher/launch/meet.c launcher/launch/meet.h \
	launcher/launch/mpirun.c launcher/launch/mpirun.h \
	launcher/launch/request.h \
	launcher/launch/run.c \
	launcher/launch/survey.c launcher/launch/survey.h
if HAVE_PMIX
pentad_SOURCES += \
	launcher/launch/exchange/pmix.c \
	launcher/launch/exchange/roll_call.c launcher/launch/exchange/roll_call.h
endif

include tests/launcher/launch/local.mk
