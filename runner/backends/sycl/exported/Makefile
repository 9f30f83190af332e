# `make run` builds the program and prints its median. It needs a C++ compiler, a driver, and the
# SYCL runtime of oneAPI with its headers.

# The folder that has include/sycl/sycl.hpp, lib/libsycl.so and lib/libOpenCL.so.
SYCL_HOME ?= @HOME@
LIBRARIES = $(firstword $(wildcard $(SYCL_HOME)/lib/libsycl.so*)) $(SYCL_HOME)/lib/libOpenCL.so.1
# Intel's CPU runtime, where it is there and not registered with the loader.
EXTRA_DRIVER ?= $(wildcard $(SYCL_HOME)/lib/libintelocl.so)
CXXFLAGS ?= -O2

.PHONY: run clean

run: program
	@./program

clean:
	rm -f program

program: main.cpp $(wildcard *.h)
	$(CXX) $(CXXFLAGS) -std=c++17 -pthread -isystem $(SYCL_HOME)/include \
		-DEXTRA_DRIVER='"$(EXTRA_DRIVER)"' main.cpp -o $@ $(LIBRARIES) \
		-Wl,--disable-new-dtags,-rpath,$(SYCL_HOME)/lib
