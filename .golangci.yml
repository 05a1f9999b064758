version: "2"
run:
  build-tags: [pds]
linters:
  default: standard
  enable:
    [bodyclose, copyloopvar, depguard, errorlint, gocritic, intrange, misspell, modernize, nilerr, revive, unconvert, unparam, usestdlibvars]
  exclusions:
    presets: [std-error-handling]
  settings:
    # Each layer may import only what its rule allows of this module. Tests are free.
    depguard:
      rules:
        leaves:
          list-mode: lax
          files: ["**/normalize/*.go", "**/internal/{web/auth,base/memory,base/skip,web}/*.go", "**/internal/graphql/engine/*.go", "**/internal/testing/simnet/**", "!$test"]
          deny: [{ pkg: endorsed/, desc: it stands alone }]
        records:
          list-mode: lax
          files: ["**/internal/{lexicon,record}/*.go", "!$test"]
          allow: [endorsed/normalize, endorsed/internal/lexicon]
          deny: [{ pkg: endorsed/, desc: every layer shares these types }]
        index:
          list-mode: lax
          files: ["**/internal/index/*.go", "!$test"]
          allow: [endorsed/normalize, endorsed/internal/lexicon, endorsed/internal/record]
          deny: [{ pkg: endorsed/, desc: the index does no I/O }, { pkg: net, desc: the index does no I/O }, { pkg: os, desc: the index does no I/O }]
        sources:
          list-mode: lax
          files: ["**/{collector,backfill}/*.go", "**/internal/network/*.go", "!$test"]
          allow: [endorsed/normalize, endorsed/internal/network, endorsed/internal/record, endorsed/internal/base/skip]
          deny: [{ pkg: endorsed/, desc: a source knows only its sink }]
        store:
          list-mode: lax
          files: ["**/store/*.go", "!$test"]
          allow: [endorsed/internal/record]
          deny: [{ pkg: endorsed/, desc: the store knows only rows }]
        writer:
          list-mode: lax
          files: ["**/internal/{view,ingest,retry,node}/*.go", "!$test"]
          allow:
            [endorsed/store, endorsed/internal/index, endorsed/internal/ingest, endorsed/internal/base/memory, endorsed/internal/record,
             endorsed/internal/view/retry, endorsed/internal/base/skip, endorsed/internal/view]
          deny: [{ pkg: endorsed/, desc: a node knows neither its sources nor its readers }]
        readers:
          list-mode: lax
          files: ["**/api/*.go", "**/internal/graphql/*.go", "!$test"]
          deny: [{ pkg: endorsed/store, desc: read through the view }, { pkg: endorsed/internal/ingest, desc: write through a sink }]
        backends:
          list-mode: lax
          files: ["$all", "!**/store/*.go", "!**/internal/testing/testkit/*.go", "!$test"]
          deny: [{ pkg: github.com/redis/go-redis, desc: only the store names keys }, { pkg: go.etcd.io/bbolt, desc: only the store names keys }]
        product:
          list-mode: lax
          files: ["$all", "!**/internal/{nodetest,simnet,testkit}/**", "!$test"]
          deny:
            - { pkg: endorsed/internal/testing/nodetest, desc: it is for tests }
            - { pkg: endorsed/internal/testing/simnet, desc: it is for tests }
            - { pkg: endorsed/internal/testing/testkit, desc: it is for tests }
formatters:
  enable: [gofmt]
