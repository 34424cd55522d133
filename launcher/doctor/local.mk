# `pentad doctor`.
pentad_SOURCES += \
	launcher/doctor/checks.h \
	launcher/doctor/command.c launcher/doctor/doctor.h \
	launcher/doctor/exam.c launcher/doctor/exam.h \
	launcher/doctor/examine.c \
	launcher/doctor/findings.c launcher/doctor/findings.h \
	launcher/doctor/node/acs.c \
	launcher/doctor/node/bus.c launcher/doctor/node/bus.h \
	launcher/doctor/node/driver.c \
	launcher/doctor/node/gpudirect.c \
	launcher/doctor/node/memlock.c \
	launcher/doctor/node/nccl.c \
	launcher/doctor/node/nvlink.c \
	launcher/doctor/node/pcie.c \
	launcher/doctor/node/rdma.c \
	launcher/doctor/print.c launcher/doctor/print.h \
	launcher/doctor/slurm/arguments.c \
	launcher/doctor/slurm/conf.c launcher/doctor/slurm/conf.h \
	launcher/doctor/slurm/enabled.c \
	launcher/doctor/slurm/permissions.c launcher/doctor/slurm/permissions.h \
	launcher/doctor/slurm/plugin.c \
	launcher/doctor/slurm/plugstack.c launcher/doctor/slurm/plugstack.h \
	launcher/doctor/slurm/pmix.c \
	launcher/doctor/slurm/setup.c launcher/doctor/slurm/setup.h \
	launcher/launch/node_name.c launcher/launch/node_name.h

include tests/launcher/doctor/local.mk
