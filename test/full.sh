#!/usr/bin/env bash
# Behind `npm run test:full`. A suite that fails does not keep the later ones from running.
set -uo pipefail
cd "$(dirname "$0")/.."
. test/find-upstream.sh

failed=()
for script in lint typecheck test test:faults test:compat test:cluster test:long test:package; do
  started=$SECONDS
  npm run "$script" || failed+=("$script")
  echo "npm run $script took $((SECONDS - started)) s."
done
if ((${#failed[@]} > 0)); then
  echo "FAILED: ${failed[*]}"
  exit 1
fi
echo "Every suite passed."
