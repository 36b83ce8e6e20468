default:
all_set:
  metrics:
    gpu.job.stalled:
      enabled: true
    gpu.straggler.score:
      enabled: true
none_set:
  metrics:
    gpu.job.stalled:
      enabled: false
    gpu.straggler.score:
      enabled: false
