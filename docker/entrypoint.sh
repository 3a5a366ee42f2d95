#!/usr/bin/env bash
set -e
# shellcheck disable=SC1091
source /opt/arl/install/setup.bash
export PATH=/opt/arl/install/arl_policy/lib/arl_policy:$PATH
exec "$@"
