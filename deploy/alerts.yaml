# Prometheus rules, for a scrape job named cortimap.
groups:
  - name: cortimap
    rules:
      - alert: CortimapDown
        expr: up{job="cortimap"} == 0
        for: 30s
        labels: { severity: critical }
        annotations: { summary: The service does not answer. }
      - alert: CortimapNoMapDuringCase
        expr: cortimap_case_open == 1 and cortimap_map_fresh == 0
        for: 30s
        labels: { severity: critical }
        annotations: { summary: There is no fresh map during a case. }
      - alert: CortimapRecordingLosesFrames
        expr: delta(cortimap_recording_lost_frames[1m]) > 0
        labels: { severity: critical }
        annotations: { summary: The recording is losing frames. }
      - alert: CortimapDiskLow
        expr: cortimap_disk_minutes < 60
        for: 1m
        labels: { severity: warning }
        annotations: { summary: The disk has room for under an hour of recording. }
      - alert: CortimapSlowMaps
        expr: histogram_quantile(0.99, rate(cortimap_latency_seconds_bucket[1m])) > 0.1
        for: 1m
        labels: { severity: warning }
        annotations: { summary: Maps take over 100 ms. }
      - alert: CortimapGpuFailed
        expr: cortimap_gpu_failed == 1
        labels: { severity: warning }
        annotations: { summary: The CPU has taken over from the GPU. }
