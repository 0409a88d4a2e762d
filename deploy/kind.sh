#!/bin/sh
# Builds the image, creates the kind cluster "berth" if it is missing, loads the image and installs
# the chart. With --no-install it stops before the chart and prints only the image's name.
set -eu
cd "$(dirname "$0")/.."

cluster=berth
context=kind-$cluster
die() { echo "kind.sh: $*" >&2; exit 1; }

case $* in "" | --no-install) ;; *) die "usage: kind.sh [--no-install]" ;; esac
for tool in docker kind kubectl helm; do
    command -v "$tool" >/dev/null || die "install $tool, or try 'make demo', which needs no $tool"
done
arch=$(docker version --format '{{.Server.Arch}}' 2>/dev/null) || die "Docker is not running"
case $(kind version) in
    "kind v0."?.* | "kind v0."[12]?.* | "kind v0.30."*)
        die "the node image in deploy/kind.yaml needs kind 0.31 or later" ;;
esac

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# One platform and no attestations: kind cannot load an index whose parts are not all there.
BUILDX_NO_DEFAULT_ATTESTATIONS=1 docker build --platform "linux/$arch" --tag berth:dev . >&2
# Tagged by content, so that the pods roll exactly when the image has changed.
id=$(docker image inspect --format '{{.Id}}' berth:dev)
tag=dev-$(printf %.12s "${id#sha256:}")
docker tag berth:dev "berth:$tag"
docker save --output "$work/berth.tar" "berth:$tag"

if kind get clusters | grep -qx "$cluster"; then
    kind export kubeconfig --name "$cluster" >&2
else
    kind create cluster --name "$cluster" --config deploy/kind.yaml >&2
fi
kubectl --context "$context" wait nodes --all --for condition=Ready --timeout 3m >&2
kind load image-archive "$work/berth.tar" --name "$cluster" >&2

if [ "$*" = --no-install ]; then
    echo "berth:$tag"
    exit
fi
helm --kube-context "$context" upgrade --install berth charts/berth --wait \
    --namespace berth-system --create-namespace --set "image.repository=berth,image.tag=$tag"
cat <<END

Try it:     kubectl --context $context apply -f deploy/samples.yaml
            kubectl --context $context get pods -o wide
Remove it:  kind delete cluster --name $cluster
END
