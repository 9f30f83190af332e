# `make run` builds the program and prints its median. It needs a C compiler, an OpenCL driver, and
# OpenCL's headers and loader (Debian: opencl-c-headers and ocl-icd-libopencl1).

# A folder whose include/ and lib/ are used, as far as it has them, before the system's.
OPENCL_HOME ?= @HOME@
LOADER ?= $(firstword $(wildcard $(OPENCL_HOME)/lib/libOpenCL.so.1) -l:libOpenCL.so.1)
# Intel's CPU runtime, where it is there and not registered with the loader.
EXTRA_DRIVER ?= $(wildcard $(OPENCL_HOME)/lib/libintelocl.so)
CFLAGS ?= -O2 -Wall

.PHONY: run clean

run: program
	@./program

clean:
	rm -f program

# Intel's loader finds its own libraries only through the older kind of path.
program: main.c $(wildcard *.h)
	$(CC) $(CFLAGS) -pthread -I$(OPENCL_HOME)/include -DEXTRA_DRIVER='"$(EXTRA_DRIVER)"' main.c -o $@ \
		$(LOADER) -lm -Wl,--disable-new-dtags $(addprefix -Xlinker -rpath=,$(dir $(wildcard $(LOADER))))
