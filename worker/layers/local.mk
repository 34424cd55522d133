worker_libtrainer_la_SOURCES += \
	worker/layers/attention.c worker/layers/attention.h \
	worker/layers/block.c worker/layers/block.h \
	worker/layers/embedding.c \
	worker/layers/experts.c worker/layers/experts.h \
	worker/layers/head.c \
	worker/layers/initial.c worker/layers/initial.h \
	worker/layers/latent_attention.c \
	worker/layers/linear.c worker/layers/linear.h \
	worker/layers/mlp.c worker/layers/mlp.h \
	worker/layers/moe.c \
	worker/layers/narrow.c worker/layers/narrow.h \
	worker/layers/overlap.c worker/layers/overlap.h \
	worker/layers/parallel_linear.c worker/layers/parallel_linear.h \
	worker/layers/pass.h \
	worker/layers/rope.c \
	worker/layers/stage.c worker/layers/stage.h
