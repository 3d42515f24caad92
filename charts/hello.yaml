# A release of the chart in hello/. `cargo demo` applies this, with the URL of its own chart repository.
apiVersion: hrr.dev/v1alpha2
kind: HelmRenderedRelease
metadata:
  name: hello
spec:
  source:
    repository:
      url: https://charts.example.com
      chart: hello
      version: 0.1.x
  valuesObject:
    greeting: Hello from hrr
    replicaCount: 2
