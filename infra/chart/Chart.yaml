apiVersion: v2
name: refloat
description: Event-driven backups, point-in-time restores and major upgrades for databases on Kubernetes
type: application
version: 0.2.0
appVersion: 0.2.0
