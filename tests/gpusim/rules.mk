# Builds everything under sim/. These are plain GNU make rules, because automake can neither give
# a .cu file flags for each target, nor link a module with a sanitizer through libtool.

GPUSIM_CPPFLAGS = -I$(srcdir)/tests/gpusim/twin $(DEFS) -I. $(AM_CPPFLAGS) $(CUDA_CPPFLAGS) \
	$(CPPFLAGS) -fmacro-prefix-map=$(srcdir)/= -MMD -MP
GPUSIM_CXX = $(CXX) $(GPUSIM_CPPFLAGS) $(AM_CXXFLAGS) -fPIC -fno-strict-aliasing $(CXXFLAGS)

# By the source's suffix. A GPU faults on a misaligned access, where a CPU might not.
GPUSIM_COMPILE.c = $(CC) $(GPUSIM_CPPFLAGS) $(AM_CFLAGS) -fPIC $(CFLAGS)
GPUSIM_COMPILE.cc = $(GPUSIM_CXX)
GPUSIM_COMPILE.cu = $(GPUSIM_CXX) -fsanitize=alignment -fno-sanitize-recover=alignment -x c++
GPUSIM_COMPILE = $(AM_V_GEN)$(MKDIR_P) $(@D) && $(GPUSIM_COMPILE$(suffix $<)) -c -o $@ $<

# With -z defs, a call that has no stand-in fails the link.
GPUSIM_LINK = $(AM_V_GEN)$(MKDIR_P) $(@D) && $(CXX) $(CXXFLAGS) $(LDFLAGS) -pthread \
	-fsanitize=alignment -Wl,-z,defs -o $@ $^ -lboost_context

# A fiber is abandoned when its thread ends, which would leak a stack kept on the heap.
GPUSIM_ASAN = -fsanitize=address --param=asan-use-after-return=0 -fno-omit-frame-pointer

GPUSIM_CORE = $(filter %.cc %.c,$(GPUSIM_FILES) $(common_libbase_la_SOURCES))
GPUSIM_BACKEND = $(CUDA_HOST_FILES) $(CUDA_KERNEL_FILES)
# The sanitizer's subject is the back end. Of the simulator, only these two must speak to it.
GPUSIM_SANITIZED = $(GPUSIM_BACKEND) tests/gpusim/kernel/fiber.cc tests/gpusim/machine/pages.cc

# $(call gpusim_objects_without,SOURCES)
gpusim_objects_without = \
	$(patsubst %,sim/objects/%.o,$(filter-out $1,$(GPUSIM_CORE) $(GPUSIM_BACKEND)))

sim/objects/%.o: %
	$(GPUSIM_COMPILE)

sim/asan/%.o: %
	$(GPUSIM_COMPILE) $(GPUSIM_ASAN)

sim/$(GPUSIM_MODULE): $(call gpusim_objects_without,)
	$(GPUSIM_LINK) -shared

sim/asan/$(GPUSIM_MODULE): $(GPUSIM_SANITIZED:%=sim/asan/%.o) \
		$(call gpusim_objects_without,$(GPUSIM_SANITIZED))
	$(GPUSIM_LINK) -shared $(GPUSIM_ASAN)

sim/probe: $(call gpusim_objects_without,$(GPUSIM_BACKEND)) \
		$(patsubst %,sim/objects/%.o,$(filter-out %.h,$(GPUSIM_PROBE_FILES)))
	$(GPUSIM_LINK)

-include $(shell find sim -name '*.d' 2>/dev/null)
