noinst_LTLIBRARIES += kernels/libloader.la
kernels_libloader_la_SOURCES = \
	kernels/backend.h kernels/collective.h kernels/compute.h kernels/device.h kernels/tensor.h
