version: "2"
run:
  build-tags: [pds, bridge]
linters:
  default: standard
  enable:
    [bodyclose, copyloopvar, depguard, errorlint, gocritic, intrange, misspell, modernize, nilerr, revive, unconvert, unparam, usestdlibvars]
  exclusions:
    presets: [std-error-handling]
    rules:
      # Packages world and querytest are the vocabulary of their tests, which import them with a dot.
      - { linters: [revive], path: _test\.go, text: dot-imports }
      - { linters: [revive], path: "internal/testing/(world|querytest)/", text: "exported:" }
  settings:
    # Each layer may import only what its rule allows of this module. Tests are free.
    depguard:
      rules:
        leaves:
          list-mode: lax
          files:
            ["**/normalize/*.go", "**/internal/base/**", "**/internal/web/{auth,pages,reply}/*.go", "**/internal/graphql/engine/*.go",
             "**/internal/testing/simnet/**", "!$test"]
          allow: [endorsed/internal/base]
          deny: [{ pkg: endorsed/, desc: it stands alone }]
        records:
          list-mode: lax
          files: ["**/internal/{lexicon,record}/*.go", "!$test"]
          allow: [endorsed/normalize, endorsed/internal/base, endorsed/internal/lexicon]
          deny: [{ pkg: endorsed/, desc: every layer shares these types }]
        index:
          list-mode: lax
          files: ["**/internal/index/**", "!$test"]
          allow: [endorsed/normalize, endorsed/internal/base, endorsed/internal/index, endorsed/internal/lexicon, endorsed/internal/record]
          deny: [{ pkg: endorsed/, desc: the index does no I/O and knows no app }, { pkg: net, desc: the index does no I/O }, { pkg: os, desc: the index does no I/O }]
        tables:
          list-mode: lax
          files: ["**/internal/index/{segment,table}/*.go", "!$test"]
          allow: [endorsed/internal/index/segment]
          deny: [{ pkg: endorsed/, desc: it knows only bytes }, { pkg: github.com/bluesky-social, desc: it knows only bytes }]
        sources:
          list-mode: lax
          files: ["**/{collector,backfill}/*.go", "**/internal/network/*.go", "!$test"]
          allow: [endorsed/normalize, endorsed/internal/base, endorsed/internal/lexicon, endorsed/internal/network, endorsed/internal/record]
          deny: [{ pkg: endorsed/, desc: a source knows only its sink }]
        store:
          list-mode: lax
          files: ["**/store/*.go", "!$test"]
          allow: [endorsed/internal/record]
          deny: [{ pkg: endorsed/, desc: the store knows only rows }]
        writer:
          list-mode: lax
          files: ["**/internal/{ingest,node}/**", "!$test"]
          allow: [endorsed/store, endorsed/internal/base, endorsed/internal/index, endorsed/internal/ingest, endorsed/internal/node, endorsed/internal/record]
          deny: [{ pkg: endorsed/, desc: a node knows neither its sources nor its readers nor any app }]
        graphql:
          list-mode: lax
          files: ["**/internal/graphql/*.go", "!$test"]
          allow: [endorsed/internal/base, endorsed/internal/graphql/engine, endorsed/internal/index, endorsed/internal/lexicon, endorsed/internal/record, endorsed/normalize]
          deny: [{ pkg: endorsed/, desc: the generic schema reads the index and knows no app }]
        readers:
          list-mode: lax
          files: ["**/api/*.go", "**/internal/web/status/*.go", "!$test"]
          deny:
            - { pkg: endorsed/store, desc: read through the index }
            - { pkg: endorsed/internal/ingest, desc: write through a sink }
        api:
          list-mode: lax
          files: ["**/api/*.go", "!$test"]
          allow: [endorsed/internal/node/changes]
          deny: [{ pkg: endorsed/internal/node, desc: ask for what is needed through a small interface }]
        app:
          list-mode: lax
          files: ["**/internal/app/*.go", "**/internal/apps/**", "!$test"]
          allow:
            [endorsed/normalize, endorsed/internal/app, endorsed/internal/base/fair, endorsed/internal/graphql, endorsed/internal/index, endorsed/internal/lexicon,
             endorsed/internal/network, endorsed/internal/record, endorsed/internal/web/pages, endorsed/internal/web/reply]
          deny: [{ pkg: endorsed/, desc: an app reads the index and writes through a sink }]
        engine:
          list-mode: lax
          files: ["$all", "!**/internal/{apps,cli,testing}/**", "!$test"]
          deny: [{ pkg: endorsed/internal/apps, desc: only the command line knows the apps }]
        apps:
          list-mode: lax
          files: ["**/internal/apps/*/*.go", "!**/internal/apps/certified/*.go", "!$test"]
          deny: [{ pkg: endorsed/internal/apps, desc: an app stands on the engine alone }]
        certified:
          list-mode: lax
          files: ["**/internal/apps/certified/*.go", "!$test"]
          allow: [endorsed/internal/apps/bsky, endorsed/internal/apps/hypercerts]
          deny: [{ pkg: endorsed/internal/apps, desc: an app imports only those that it turns on }]
        backends:
          list-mode: lax
          files: ["$all", "!**/store/*.go", "!**/internal/testing/testkit/*.go", "!$test"]
          deny: [{ pkg: github.com/redis/go-redis, desc: only the store names keys }, { pkg: go.etcd.io/bbolt, desc: only the store names keys }]
        caches:
          list-mode: lax
          files: ["$all", "!**/internal/base/lru/*.go"]
          deny: [{ pkg: github.com/hashicorp/golang-lru, desc: use internal/base/lru }]
        product:
          list-mode: lax
          files: ["$all", "!**/internal/testing/**", "!$test"]
          deny: [{ pkg: endorsed/internal/testing, desc: it is for tests }]
formatters:
  enable: [gofmt]
