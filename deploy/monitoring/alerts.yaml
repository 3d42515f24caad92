# A Prometheus rule file. For the Prometheus Operator, this is the `spec` of a PrometheusRule.
groups:
  - name: hrr
    rules:
      - alert: HrrNoLeader
        expr: max by (lease) (hrr_leader) == 0 or absent(hrr_leader)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No hrr replica is reconciling.
          description: Releases keep running, but nothing is deployed or repaired. Check the pods and their Lease.
      - alert: HrrCrdNotCurrent
        expr: min(hrr_crd_current) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: hrr's own CRD is stale or deleted, so nothing is deployed.
          description: The operator's log says why it cannot restore the CRD.
      - alert: HrrCrdKeepsGoingStale
        expr: sum(increase(hrr_crd_restorations_total[1h])) > 2
        labels: {severity: warning}
        annotations:
          summary: Something keeps applying an old version of hrr's CRD.
          description: Update the CRD in the tool that applies it. Its managedFields name that tool.
      - alert: HrrConversionFailing
        expr: sum(increase(hrr_conversions_total{result="failure"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: The conversion webhook is refusing requests.
          description: The CRD probably serves a version that is newer than this operator.
      - alert: HrrCertificateExpiring
        expr: min(hrr_webhook_certificate_expiry_timestamp_seconds > 0) - time() < 7 * 24 * 3600
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The webhook's certificate expires within a week, and has not been replaced.
          description: Check that the operator can write the Secret hrr-webhook-ca.
      - alert: HrrReleaseNotReady
        expr: max by (resource_namespace, name) (hrr_release_ready{reason!~"AwaitingApproval|Suspended"}) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.resource_namespace }}/{{ $labels.name }} is not ready."
          description: "Run: kubectl get hrr -n {{ $labels.resource_namespace }} {{ $labels.name }}"
      - alert: HrrWorkersSaturated
        expr: max(min_over_time(hrr_waiting_for_worker[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Resources have been waiting for a worker for ten minutes on end.
          description: Raise concurrency, give the operator more CPU, or add a shard.
