# From the tasks' records to a placement. Needs no Slurm, PMIx or hardware.
noinst_LTLIBRARIES += launcher/libstep.la
launcher_libstep_la_SOURCES = \
	launcher/step/absence.c launcher/step/absence.h \
	launcher/step/blob.c launcher/step/blob.h \
	launcher/step/bundle.c launcher/step/bundle.h \
	launcher/step/census.c launcher/step/census.h \
	launcher/step/device_variables.c launcher/step/device_variables.h \
	launcher/step/devices.c launcher/step/devices.h \
	launcher/step/gpu_use.c launcher/step/gpu_use.h \
	launcher/step/paths.c launcher/step/paths.h \
	launcher/step/record.c launcher/step/record.h \
	launcher/step/step.c launcher/step/step.h \
	launcher/step/summary.c launcher/step/summary.h

dist_doc_DATA += docs/slurm-versions.md

bin_PROGRAMS += pentad
pentad_SOURCES = \
	common/handoff.h \
	launcher/errand.c launcher/errand.h \
	launcher/hostfile.c launcher/hostfile.h \
	launcher/main.c \
	launcher/meet.c launcher/meet.h \
	launcher/mpirun.c launcher/mpirun.h \
	launcher/options.c launcher/options.h \
	launcher/process.c launcher/process.h \
	launcher/run.c launcher/run.h \
	launcher/sandbox/cgroups.c launcher/sandbox/cgroups.h \
	launcher/sandbox/cluster.c launcher/sandbox/cluster.h \
	launcher/sandbox/daemons.c launcher/sandbox/daemons.h \
	launcher/sandbox/files.c launcher/sandbox/files.h \
	launcher/sandbox/keeper.c launcher/sandbox/keeper.h \
	launcher/sandbox/kernel.c launcher/sandbox/kernel.h \
	launcher/sandbox/network.c launcher/sandbox/network.h \
	launcher/sandbox/sandbox.c launcher/sandbox/sandbox.h \
	launcher/sandbox/slurm.c launcher/sandbox/slurm.h \
	launcher/sandbox/subnet.c launcher/sandbox/subnet.h \
	launcher/step/announce.c launcher/step/announce.h \
	launcher/step/choice.c launcher/step/choice.h \
	launcher/step/endpoint.c launcher/step/endpoint.h \
	launcher/step/environment.c launcher/step/environment.h \
	launcher/step/exchange.c launcher/step/exchange.h \
	launcher/step/gate.c launcher/step/gate.h \
	launcher/step/job_topology.c launcher/step/job_topology.h \
	launcher/step/launch.c launcher/step/launch.h \
	launcher/step/leader.c launcher/step/leader.h \
	launcher/step/own_gpus.c launcher/step/own_gpus.h \
	launcher/step/pmix.h \
	launcher/step/request.h \
	launcher/step/survey.c launcher/step/survey.h \
	launcher/step/tcp.c launcher/step/tcp.h
pentad_SOURCES += launcher/supervisor.c launcher/supervisor.h
if HAVE_PMIX
pentad_SOURCES += \
	launcher/step/latch.c launcher/step/latch.h \
	launcher/step/pmix.c \
	launcher/step/pmix_client.c launcher/step/pmix_client.h \
	launcher/step/roll_call.c launcher/step/roll_call.h
endif
pentad_CPPFLAGS = $(AM_CPPFLAGS) $(PMIX_CFLAGS) \
	-DPT_BINDIR='"$(bindir)"' -DPT_PKGLIBDIR='"$(pkglibdir)"' \
	-DPT_SLURM_BINDIR='"$(SLURM_BINDIR)"'
pentad_LDFLAGS = -pthread
pentad_LDADD = launcher/libstep.la launcher/libreport.la topology/libtopology.la \
	topology/libspec.la common/model/libshard.la common/model/libconfig.la \
	common/store/libstore.la common/libbase.la $(PMIX_LIBS)
