apiVersion: v2
name: golden
version: 1.0.0
appVersion: "2"
