apiVersion: v2
name: russet-deployment
description: One Russet deployment, for an application's chart to depend on. It needs the operator.
type: application
version: 0.1.0
kubeVersion: ">=1.33.0-0"
