worker_libtrainer_la_SOURCES += \
	worker/monitor/diagnosis.c worker/monitor/diagnosis.h \
	worker/monitor/metrics.c worker/monitor/metrics.h \
	worker/monitor/monitor.c worker/monitor/monitor.h \
	worker/monitor/roofline.c worker/monitor/roofline.h \
	worker/monitor/tensorboard.c worker/monitor/tensorboard.h
