apiVersion: v1
kind: Namespace
metadata:
  name: crawlmill
  labels:
    pod-security.kubernetes.io/enforce: restricted
