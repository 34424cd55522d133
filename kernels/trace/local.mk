noinst_LTLIBRARIES += kernels/trace/libtracer.la
kernels_trace_libtracer_la_SOURCES = kernels/trace/tracer.c kernels/trace/tracer.h
