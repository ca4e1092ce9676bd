apiVersion: v2
name: sandlot
description: Run untrusted code in gVisor sandboxes
type: application
version: 0.1.0
appVersion: "0.1.0"
keywords: [sandbox, gvisor, code-execution]
