# Made-up results: three softmax kernels on one workload. The numbers were never measured.
# A manifest names another by its digest, which `kistore digest FILE` prints.
---
apiVersion: kernelindex.dev/v1alpha1
kind: OperationSpec
metadata: {name: softmax}
spec:
  family: softmax
  axes:
    rows: {role: variable, type: integer}
  inputs:
  - name: x
    tensor:
      shape: [rows, 1024]
      dtype: fp16
  outputs:
  - name: y
    tensor:
      shape: [rows, 1024]
      dtype: fp16
  semantics: {mutation: none, determinism: deterministic}
---
apiVersion: kernelindex.dev/v1alpha1
kind: WorkloadCase
metadata: {name: softmax-4096, title: softmax · rows=4096}
spec:
  operationSpecDigest: sha256:447b5afbe3530eca78635b133653721e253f097bc49804acea80870babe09837
  axes: {rows: 4096}
  tensors:
    x:
      shape: [4096, 1024]
      dtype: fp16
  correctness: {comparator: elementwise_close, maxAbsoluteError: 0.001}
---
apiVersion: kernelindex.dev/v1alpha1
kind: BenchmarkProtocol
metadata: {name: event-timing}
spec:
  harness: {name: example harness}
  measurement: {timer: cuda_events, primaryStatistic: median}
---
apiVersion: kernelindex.dev/v1alpha1
kind: ExecutionEnvironment
metadata: {name: example-gpu}
spec:
  hardware: {vendor: example, product: Example GPU, architecture: ex_1}
  software: {}
---
apiVersion: kernelindex.dev/v1alpha1
kind: ImplementationRevision
metadata: {name: online}
spec:
  projectRevision: {version: '1.0'}
  operation: {specDigest: 'sha256:447b5afbe3530eca78635b133653721e253f097bc49804acea80870babe09837'}
  callable: {language: cuda}
  support:
    hardwareArchitectures: [ex_1]
    dtypes: [fp16]
  licensing: {}
---
apiVersion: kernelindex.dev/v1alpha1
kind: BenchmarkRun
metadata: {name: online-run}
spec:
  implementationDigest: sha256:f317659cde78cda48f88b5558c96d69fc8071cf2e2986fdf6ab3cf3331737e21
  workloadDigest: sha256:88c3cfb1d2a7dd2c0433d7ae29d463a8aaa333e9eb6f5a63aad14e3ddd129b41
  protocolDigest: sha256:67826e7b6733f36d8258c3b737dd2183d2df432ba1683408940de520a2395845
  environmentDigest: sha256:d8572ae67c74f92ea74ef124f6296a77f4e91f9204e671f8a708d7e61d9a1aa0
  status: passed
  observedAt: '2026-05-01T09:30:00Z'
  timing:
    primaryStatistic: median
    latencyNs:
      median: 21.4 us
      confidence95: [21.1 us, 21.8 us]
---
apiVersion: kernelindex.dev/v1alpha1
kind: ImplementationRevision
metadata: {name: tiled}
spec:
  projectRevision: {version: '1.0'}
  operation: {specDigest: 'sha256:447b5afbe3530eca78635b133653721e253f097bc49804acea80870babe09837'}
  callable: {language: triton}
  support:
    hardwareArchitectures: [ex_1]
    dtypes: [fp16]
  licensing: {}
---
apiVersion: kernelindex.dev/v1alpha1
kind: BenchmarkRun
metadata: {name: tiled-run}
spec:
  implementationDigest: sha256:177a95ecc44a123a8f929c5d69e000302466bc0af83bd6b8c5b0899b730f2099
  workloadDigest: sha256:88c3cfb1d2a7dd2c0433d7ae29d463a8aaa333e9eb6f5a63aad14e3ddd129b41
  protocolDigest: sha256:67826e7b6733f36d8258c3b737dd2183d2df432ba1683408940de520a2395845
  environmentDigest: sha256:d8572ae67c74f92ea74ef124f6296a77f4e91f9204e671f8a708d7e61d9a1aa0
  status: passed
  observedAt: '2026-05-01T09:30:00Z'
  timing:
    primaryStatistic: median
    latencyNs:
      median: 21.7 us
      confidence95: [21.3 us, 22.2 us]
---
apiVersion: kernelindex.dev/v1alpha1
kind: ImplementationRevision
metadata: {name: three-pass}
spec:
  projectRevision: {version: '1.0'}
  operation: {specDigest: 'sha256:447b5afbe3530eca78635b133653721e253f097bc49804acea80870babe09837'}
  callable: {language: python}
  support:
    hardwareArchitectures: [ex_1]
    dtypes: [fp16]
  licensing: {}
---
apiVersion: kernelindex.dev/v1alpha1
kind: BenchmarkRun
metadata: {name: three-pass-run}
spec:
  implementationDigest: sha256:191d48dd7ca084cd22725dbc8a58a3d1d66126915b9fd7693cddda85547e5d01
  workloadDigest: sha256:88c3cfb1d2a7dd2c0433d7ae29d463a8aaa333e9eb6f5a63aad14e3ddd129b41
  protocolDigest: sha256:67826e7b6733f36d8258c3b737dd2183d2df432ba1683408940de520a2395845
  environmentDigest: sha256:d8572ae67c74f92ea74ef124f6296a77f4e91f9204e671f8a708d7e61d9a1aa0
  status: passed
  observedAt: '2026-05-01T09:30:00Z'
  timing:
    primaryStatistic: median
    latencyNs:
      median: 58 us
      confidence95: [57.2 us, 59.1 us]
