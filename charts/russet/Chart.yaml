apiVersion: v2
name: russet
description: The operator for Russet, a Redis-compatible store with continuous backup.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.33.0-0"
