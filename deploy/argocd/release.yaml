apiVersion: hrr.dev/v1alpha2
kind: HelmRenderedRelease
metadata:
  name: hello
  annotations:
    # The account and its bindings are in wave 0. Argo CD prunes waves in reverse and waits for each, so they are
    # still there when the release is uninstalled, even if one commit removes them all.
    argocd.argoproj.io/sync-wave: "1"
spec:
  serviceAccountName: deployer
  source:
    repository:
      url: https://charts.example.com
      chart: hello
      version: 0.1.0
  values: |
    greeting: Hello from Git
