apiVersion: v2
name: hello
description: A web server with one page, to try hrr with
version: 0.1.0
appVersion: "1.37"
kubeVersion: ">=1.25.0-0"
