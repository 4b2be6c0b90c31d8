groups:
  - name: lsxpu
    rules:
      - alert: LsxpuFailure
        expr: lsxpu_finding{severity="failure"}
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.hostname }} {{ $labels.name }}: {{ $labels.id }}; `lsxpu doctor` has the remedy"

      - alert: LsxpuWarning
        expr: lsxpu_finding{severity=~"warning|unknown"}
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.hostname }} {{ $labels.name }}: {{ $labels.id }}"

      - alert: LsxpuProbeFailed
        expr: lsxpu_probe_success == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.hostname }}: the {{ $labels.probe }} probe hangs or crashes"

      # By address, since the number of a card's slices and partitions may change.
      - record: lsxpu:cards:count
        expr: count by (hostname, kind) (count by (hostname, kind, pci_bus_id) (lsxpu_device_info))
      # A card that has left PCI has no series that could alert.
      - alert: LsxpuDeviceGone
        expr: >
          max_over_time(lsxpu:cards:count[7d]) >
          (lsxpu:cards:count or 0 * max_over_time(lsxpu:cards:count[7d]))
          and on (hostname) lsxpu_probe_success
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.hostname }} has fewer {{ $labels.kind }} devices than it had this week"

      - alert: LsxpuMetricsStale
        expr: time() - node_textfile_mtime_seconds{file=~".*lsxpu.prom"} > 300
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }}: lsxpu-metrics.timer has stopped"
