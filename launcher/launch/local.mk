# `pentad run`, `meet` and `hostfile`.

# From the tasks' records to a placement. Needs no Slurm, PMIx or hardware.
noinst_LTLIBRARIES += launcher/libstep.la
launcher_libstep_la_SOURCES = \
	launcher/launch/exchange/absence.c launcher/launch/exchange/absence.h \
	launcher/launch/node_records.c launcher/launch/node_records.h \
	launcher/launch/record.c launcher/launch/record.h \
	launcher/launch/step.c launcher/launch/step.h

pentad_SOURCES += \
	common/handoff.h \
	launcher/launch/endpoint.c launcher/launch/endpoint.h \
	launcher/launch/environment.c \
	launcher/launch/exchange/exchange.c launcher/launch/exchange/exchange.h \
	launcher/launch/exchange/tcp.c \
	launcher/launch/hostfile.c \
	launcher/launch/launch.c launcher/launch/launch.h \
	launcher/launch/rendezvous.c \
	launcher/launch/request.h \
	launcher/launch/run.c \
	launcher/launch/survey.c launcher/launch/survey.h
if HAVE_PMIX
pentad_SOURCES += \
	launcher/launch/exchange/pmix.c
endif

include tests/launcher/launch/local.mk
