worker_libtrainer_la_SOURCES += \
	worker/layers/attention.c \
	worker/layers/block.c worker/layers/block.h \
	worker/layers/embedding.c \
	worker/layers/head.c \
	worker/layers/initial.c worker/layers/initial.h \
	worker/layers/mlp.c worker/layers/mlp.h \
	worker/layers/moe.c \
	worker/layers/pass.h \
	worker/layers/stage.c worker/layers/stage.h
