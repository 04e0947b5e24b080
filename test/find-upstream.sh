# Sourced in the checkout's root. Leaves REFLOAT_UPSTREAM empty where upstream's files are not to be had.
if [[ -z "${REFLOAT_UPSTREAM:-}" && -d ../shared/upstream ]]; then REFLOAT_UPSTREAM=$(realpath ../shared/upstream); fi
export REFLOAT_UPSTREAM="${REFLOAT_UPSTREAM:-}"
