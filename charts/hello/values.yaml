# The first line of the page.
greeting: Hello

replicaCount: 1

image:
  repository: busybox
  # The chart's appVersion if empty.
  tag: ""
