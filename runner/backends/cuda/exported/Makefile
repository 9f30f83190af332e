# `make run` builds the program and prints its median. It needs a C compiler, NVIDIA's driver, and
# from the CUDA toolkit its headers and NVRTC.

CUDA_HOME ?= @HOME@
NVRTC ?= $(firstword $(wildcard $(CUDA_HOME)/lib*/libnvrtc.so*) -lnvrtc)
DRIVER ?= $(firstword $(wildcard $(CUDA_HOME)/lib*/stubs/libcuda.so) -l:libcuda.so.1)
CFLAGS ?= -O2 -Wall

.PHONY: run clean

run: program
	@./program

clean:
	rm -f program main.o

main.o: main.c $(wildcard *.h)
	$(CC) $(CFLAGS) -pthread -I$(CUDA_HOME)/include -DCUDA_HEADERS='"$(CUDA_HOME)/include"' -c main.c

# NVRTC loads a second library of its own, which it finds only through the older kind of path.
program: main.o
	$(CC) -pthread main.o -o $@ $(DRIVER) $(NVRTC) -lm \
		-Wl,--disable-new-dtags $(addprefix -Xlinker -rpath=,$(dir $(wildcard $(NVRTC))))
