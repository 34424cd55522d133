# From the tasks' records to a placement. Needs no Slurm, PMIx or hardware.
noinst_LTLIBRARIES += launcher/libstep.la
launcher_libstep_la_SOURCES = \
	launcher/launch/absence.c launcher/launch/absence.h \
	launcher/launch/bundle.c launcher/launch/bundle.h \
	launcher/launch/census.c launcher/launch/census.h \
	launcher/launch/device_variables.c launcher/launch/device_variables.h \
	launcher/launch/devices.c launcher/launch/devices.h \
	launcher/launch/gpu_use.c launcher/launch/gpu_use.h \
	launcher/launch/paths.c launcher/launch/paths.h \
	launcher/launch/record.c launcher/launch/record.h \
	launcher/launch/step.c launcher/launch/step.h \
	launcher/launch/summary.c launcher/launch/summary.h

bin_PROGRAMS += pentad
pentad_SOURCES = \
	common/handoff.h \
	launcher/launch/hostfile.c launcher/launch/hostfile.h \
	launcher/main.c \
	launcher/launch/meet.c launcher/launch/meet.h \
	launcher/launch/mpirun.c launcher/launch/mpirun.h \
	launcher/options.c launcher/options.h \
	launcher/process.c launcher/process.h \
	launcher/launch/run.c launcher/launch/run.h \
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
	launcher/launch/announce.c launcher/launch/announce.h \
	launcher/launch/choice.c launcher/launch/choice.h \
	launcher/launch/endpoint.c launcher/launch/endpoint.h \
	launcher/launch/environment.c launcher/launch/environment.h \
	launcher/launch/exchange.c launcher/launch/exchange.h \
	launcher/launch/gate.c launcher/launch/gate.h \
	launcher/launch/job_topology.c launcher/launch/job_topology.h \
	launcher/launch/launch.c launcher/launch/launch.h \
	launcher/launch/leader.c launcher/launch/leader.h \
	launcher/launch/own_gpus.c launcher/launch/own_gpus.h \
	launcher/launch/pmix.h \
	launcher/launch/request.h \
	launcher/launch/survey.c launcher/launch/survey.h \
	launcher/launch/tcp.c launcher/launch/tcp.h
pentad_SOURCES += launcher/launch/supervisor.c launcher/launch/supervisor.h
if HAVE_PMIX
pentad_SOURCES += \
	launcher/launch/latch.c launcher/launch/latch.h \
	launcher/launch/pmix.c \
	launcher/launch/pmix_client.c launcher/launch/pmix_client.h \
	launcher/launch/roll_call.c launcher/launch/roll_call.h
endif
pentad_CPPFLAGS = $(AM_CPPFLAGS) $(PMIX_CFLAGS) \
	-DPT_BINDIR='"$(bindir)"' -DPT_PKGLIBDIR='"$(pkglibdir)"' \
	-DPT_SLURM_BINDIR='"$(SLURM_BINDIR)"'
pentad_LDFLAGS = -pthread
pentad_LDADD = launcher/libstep.la launcher/libreport.la topology/libtopology.la \
	topology/libspec.la model/libshard.la model/libconfig.la \
	common/rendezvous/libstore.la common/libbase.la $(PMIX_LIBS)
