# Made by `make generated`. Every key with its default, since stock Hydra overrides only
# keys that exist. Null for `memory` or `access` means that other keys decide.
backend: opencl
device:
  name: auto
  match: null
  index: null
  clock_mhz: null
protocol:
  name: launch
kernel:
  name: custom
  file: null
  header: null
  entry: null
  options: null
  defines: {}
  items: null
  loops: null
  global_size: null
  local_size: null
  global_offset: null
  round_up: null
  via: auto
  baseline: null
  args: null
kernels: null
memory: null
access: null
access_flags: false
host_memory: pageable
host_offset: 0
sync:
  name: finish
  window: 16
  sleep_us: 0.0
  wait: null
dispatch: enqueue
resident:
  holdoff: 512
recording: ahead
control: host
look_every: 16
waits: all
allocate: in_loop
early_launch: false
part: whole
queue:
  name: in_order
  count: 1
  profiling: false
  priority: null
  throttle: null
  events: null
batch: 1
threads: 1
load: none
reset: false
cache: warm
idle_us: 0.0
idle_mode: sleep
engine: native
affinity: null
request:
  inputs: null
  outputs: null
transfer:
  bytes: 4096
  direction: to_device
graph:
  items: null
  defines: {}
  kernels: null
  name: custom
  iterations: 1
  nodes: null
coldstart:
  cache: cold
sequence:
  items: null
  defines: {}
  kernels: null
  name: custom
  buffers: null
  steps: null
  before: null
  queues: null
  expect: {}
env: {}
label: null
rounds: 10
samples: null
budget_ms: 25.0
warmup_ms: 10.0
slice_ms: 1.0
timeout_s: 60.0
precision: null
max_time_s: 300.0
limit:
  median_us: null
  p99_us: null
seed: 0
dry_run: false
launcher:
  name: local
  mode: replicate
  python: null
  hosts: null
  ssh_config: null
  partition: null
  account: null
  gres: null
  constraint: null
  nodelist: null
  options: null
  exclusive: true
  time_min: 60
  jobs: null
  max_jobs: 1000
  retries: 1
  wait: true
output: null
question: null
tags: null
