# docs/releasing.md says what this needs and what it publishes.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  REGISTRY: ${{ vars.REGISTRY }}

jobs:
  package:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: .github/package "$GITHUB_REF_NAME" dist
      - name: Check that the registry's credentials are set
        if: env.CAN_LOG_IN != 'true'
        env:
          CAN_LOG_IN: ${{ secrets.REGISTRY_USERNAME != '' && secrets.REGISTRY_PASSWORD != '' }}
        run: |
          echo "::error::Set the repository secrets REGISTRY_USERNAME and REGISTRY_PASSWORD."
          exit 1
      - uses: actions/upload-artifact@v5
        with:
          name: dist
          path: dist

  test:
    needs: package
    uses: ./.github/workflows/test.yml

  images:
    needs: test
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Log in
        env:
          USERNAME: ${{ secrets.REGISTRY_USERNAME }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: docker login "${REGISTRY%%/*}" --username "$USERNAME" --password-stdin <<<"$PASSWORD"
      - name: Build and push
        run: |
          publish() {
            local image=$REGISTRY/sandlot/$1:${GITHUB_REF_NAME#v}-$ARCH
            docker build --tag "$image" "${@:2}" .
            docker push "$image"
          }
          publish control-plane --file images/control-plane/Dockerfile
          publish serve --file images/control-plane/Dockerfile --target serve
          publish python --file images/sandbox/Dockerfile --target python
          publish dev --file images/sandbox/Dockerfile --target dev
          publish browser --file images/sandbox/Dockerfile --target browser

  publish:
    needs: images
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write # To create the release.
    steps:
      - uses: actions/download-artifact@v6
        with:
          name: dist
          path: dist
      - name: Log in
        env:
          USERNAME: ${{ secrets.REGISTRY_USERNAME }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          docker login "${REGISTRY%%/*}" --username "$USERNAME" --password-stdin <<<"$PASSWORD"
          helm registry login "${REGISTRY%%/*}" --username "$USERNAME" --password-stdin <<<"$PASSWORD"
      - name: Join the two architectures under the version's tag
        run: |
          for name in control-plane serve python dev browser; do
            image=$REGISTRY/sandlot/$name:${GITHUB_REF_NAME#v}
            docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
          done
      - run: helm push dist/sandlot-*.tgz "oci://$REGISTRY/charts"
      - run: gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
