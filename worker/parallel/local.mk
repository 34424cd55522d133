# The data library needs these two without the rest.
worker_data_libdata_la_SOURCES += worker/parallel/agreement.c worker/parallel/agreement.h
worker_libtrainer_la_SOURCES += \
	worker/parallel/backend_map.c worker/parallel/backend_map.h \
	worker/parallel/data_zero.c worker/parallel/data_zero.h \
	worker/parallel/engine.c worker/parallel/engine.h \
	worker/parallel/expert.c worker/parallel/expert.h \
	worker/parallel/group.c worker/parallel/group.h \
	worker/parallel/hang.c \
	worker/parallel/job.c worker/parallel/job.h \
	worker/parallel/mesh.c worker/parallel/mesh.h \
	worker/parallel/pipeline.c worker/parallel/pipeline.h \
	worker/parallel/progress.h \
	worker/parallel/ring_attention.c worker/parallel/ring_attention.h \
	worker/parallel/supervisor.c worker/parallel/supervisor.h \
	worker/parallel/tensor.c worker/parallel/tensor.h \
	worker/parallel/tracker.c worker/parallel/tracker.h
