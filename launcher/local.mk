# `pentad`. Each subcommand's directory adds its own files.
bin_PROGRAMS += pentad
pentad_SOURCES = \
	launcher/main.c \
	launcher/process.c launcher/process.h
pentad_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS) $(PMIX_CFLAGS) \
	-DPT_BINDIR='"$(bindir)"' -DPT_PKGLIBDIR='"$(pkglibdir)"' \
	-DPT_SLURM_BINDIR='"$(SLURM_BINDIR)"'
pentad_LDFLAGS = -pthread
pentad_LDADD = launcher/libstep.la launcher/libreport.la common/libdisk.la \
	common/rendezvous/libstore.la $(cost_libraries) $(PMIX_LIBS)
