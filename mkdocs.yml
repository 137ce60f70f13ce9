site_name: neuralcf
site_description: From a log of who did what to recommendations.
site_dir: build/site
strict: true
use_directory_urls: false  # so that the pages also open as plain files
watch: [README.md, CHANGELOG.md, src, tools]
hooks: [tools/docs_hooks.py]

nav:
  - Home: index.md
  - Guides:
      - first-model.md
      - shop.md
      - content-site.md
      - going-live.md
      - papers.md
  - How it works:
      - how-it-works.md
      - glossary.md
  - Topics:
      - data.md
      - using.md
      - operating.md
      - serving.md
      - store.md
      - trials.md
      - models.md
      - blend.md
      - context.md
      - training.md
      - evaluation.md
      - comparing.md
      - tuning.md
      - Scaling: scaling.md
      - data-sets.md
  - Results:
      - benchmarks.md
      - reproducing.md
  - Reference:
      - reference/commands.md
      - reference/python.md
      - reference/http.md
      - reference/models.md
      - reference/rules.md
      - reference/methods.md
      - reference/model-file.md
  - Project:
      - changelog.md
      - developing.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # the theme would load its fonts from the network
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}
extra_css: [manual.css]

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 4
      # GitHub's anchors, so that a link works both in the site and in the repository.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [tools/docs_examples.py]
            docstring_options:
              warn_unknown_params: false  # one line may describe several arguments
              warn_missing_types: false
              returns_multiple_items: false
            docstring_section_style: list
            heading_level: 3
            members_order: source
            filters: ["!^_"]
            merge_init_into_class: true
            separate_signature: true
            show_attribute_values: false
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_source: false
