name: benchmarks
on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  KISTORE_SOURCE: git+https://example.org/kistore.git # where you get kistore from
  MIRROR: s3://example-benchmarks/ci
  AWS_REGION: us-east-1

jobs:
  benchmarks:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install . pytest-benchmark "kistore[s3] @ $KISTORE_SOURCE"

      - name: Measure main, and publish
        if: github.event_name == 'push'
        env:
          KISTORE_KEY: ${{ secrets.KISTORE_KEY }}
          AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
        run: kistore run --publish "$MIRROR" -- pytest benchmarks/

      - name: Measure a pull request, and judge it
        if: github.event_name == 'pull_request'
        run: |
          kistore clone "$MIRROR" .kistore --key ci.key --no-artifacts
          kistore run -- pytest benchmarks/
          kistore gate --markdown >> "$GITHUB_STEP_SUMMARY"
