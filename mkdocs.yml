site_name: qarig
site_dir: .qa/site
use_directory_urls: false
hooks: [tools/site_hooks.py]
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
markdown_extensions:
  - toc: { permalink: true }
  - pymdownx.superfences:
      custom_fences: [{ name: mermaid, class: mermaid }]
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
nav:
  - index.md
  - Tutorials: [first-agent-test.md, first-pytest.md]
  - Guides:
      - running.md
      - ci.md
      - agent-testing.md
      - kernel-testing.md
      - kernel-drivers.md
      - databases.md
      - model-conformance.md
      - student-loop.md
      - journeys.md
      - model-fake.md
      - wire-log.md
      - plugin-platform.md
      - plugin-hosts.md
      - tool-offload.md
      - core.md
  - Results: [faults-found.md, agent-frameworks.md, figures.md]
  - Reference: [commands.md, config.md, checks.md, api.md, limits.md, formats.md, glossary.md]
  - Extending: [extending.md, writing-a-suite.md, architecture.md, contributing.md]
