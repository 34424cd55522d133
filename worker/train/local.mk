worker_libtrainer_la_SOURCES += \
	worker/train/auto_split.c worker/train/auto_split.h \
	worker/train/canary.c worker/train/canary.h \
	worker/train/changes.c \
	worker/train/console.c worker/train/console.h \
	worker/train/export_only.c \
	worker/train/inputs.c \
	worker/train/resume.c worker/train/resume.h \
	worker/train/run.c worker/train/run.h \
	worker/train/stop.c worker/train/stop.h \
	worker/train/trainer.c worker/train/trainer.h \
	worker/train/workload.c worker/train/workload.h
