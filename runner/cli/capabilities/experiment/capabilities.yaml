# What `launchlab check` tries. Each label is a row of its table.
device: all
rounds: 1
samples: 5
warmup_ms: 0
sweep:
  cases:
    - {label: launch and finish}
    - {label: the Python engine, engine: python}
    - {label: flush, sync: flush}
    - {label: wait for an event, sync: event}
    - {label: poll an event, sync: poll}
    - {label: callback, sync: callback}
    - {label: blocking wait, when: {backend: cuda}, sync.wait: block}
    - {label: no events, when: {backend: sycl}, queue.events: false}
    - {label: timestamps, queue.profiling: true}
    - {label: out-of-order queue, queue: out_of_order, batch: 4}
    - {label: two queues and threads, queue.count: 2, threads: 2}
    - {label: dependencies, protocol: graph, queue.count: 3, graph.iterations: 2, kernel: vector_add}
    - {label: priority, queue.priority: high}
    - {label: throttle, queue.throttle: low}
    - {label: gated, dispatch: gated}
    - {label: recorded, dispatch: recorded, batch: 4}
    - {label: spin, protocol: pingpong, sync: spin}
    - {label: resident, protocol: pingpong, dispatch: resident}
    - {label: fused, dispatch: fused, batch: 2}
    - {label: resident with data, protocol: pingpong, kernel: vector_add, dispatch: resident}

    - {label: copy to device, protocol: transfer, memory: device}
    - {label: copy to host, protocol: transfer, memory: host}
    - {label: copy to host_ptr, protocol: transfer, memory: host_ptr}
    - {label: copy to shared, protocol: transfer, memory: shared}
    - {label: copy to usm_device, protocol: transfer, memory: usm_device}
    - {label: copy to accessor, protocol: transfer, memory: accessor}
    - {label: copy from pinned, protocol: transfer, host_memory: pinned}
    - {label: map device, protocol: pingpong, access: map, memory: device}
    - {label: map host, protocol: pingpong, access: map, memory: host}
    - {label: map shared, protocol: pingpong, access: map, memory: shared}
    - {label: map accessor, protocol: pingpong, access: map, memory: accessor}
    - {label: direct host, protocol: pingpong, access: direct, memory: host}
    - {label: direct shared, protocol: pingpong, access: direct, memory: shared}
    - {label: direct usm_host, protocol: pingpong, access: direct, memory: usm_host}
    - {label: direct usm_shared, protocol: pingpong, access: direct, memory: usm_shared}
    - {label: direct coherent, protocol: pingpong, access: direct, memory: coherent}
    - {label: fills and windows, protocol: sequence, sequence: pieces, kernel: mirror}

    - {label: local memory, kernel: mirror}
    - {label: double, kernel: mirror, kernel.defines.REAL: double}
    - {label: images, kernel: pixels}
    - {label: SPIR-V, kernel.via: spirv}
    - {label: SYCL C++, when: {backend: sycl}, kernel: doubled_sycl}
    - {label: SYCL C++ with accessors, when: {backend: sycl}, kernel: doubled_sycl, memory: accessor}
    - {label: CUDA C++, when: {backend: cuda}, kernel: doubled_cuda}
