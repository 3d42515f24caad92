apiVersion: v2
name: hrr
description: An operator that turns a HelmRenderedRelease into a real Helm release
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
